"""Two other ways to run: one node alone, and a whole model with ONNX Runtime's own fusions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

from trueport.int8.graph.loading import weight_folder


class Operator:
    """One node as a function of arrays, for inputs of the types that `examples` have."""

    def __init__(self, node: ir.Node, examples: Sequence[NDArray[Any] | None]) -> None:
        assert node.graph
        inputs = [
            None
            if each is None
            else ir.Value(name=f"in{n}", type=ir.TensorType(ir.DataType.from_numpy(each.dtype)))
            for n, each in enumerate(examples)
        ]
        attributes = dict(node.attributes)
        if node.op_type == "Resize":  # its callers follow positions, which must not be blended
            attributes = {name: attributes[name] for name in attributes.keys() & {"axes"}}
        twin = ir.Node("", node.op_type, inputs, attributes.values(), num_outputs=len(node.outputs))
        opsets = {"": node.graph.opset_imports[""]}
        graph = ir.Graph(
            [*filter(None, inputs)], twin.outputs, nodes=[twin], opset_imports=opsets, name="node"
        )
        self._session = _session(ir.Model(graph, ir_version=10))

    def __call__(self, inputs: Sequence[NDArray[Any] | None]) -> list[NDArray[Any]]:
        feeds = {f"in{n}": np.asarray(each) for n, each in enumerate(inputs) if each is not None}
        return list(self._session.run(None, feeds))


class FusedRunner:
    """Gives the outputs as ONNX Runtime's integer kernels compute them on this processor."""

    def __init__(self, model: ir.Model) -> None:
        self._session = _session(model)

    def run(self, feeds: dict[str, Any]) -> list[dict[str, Any]]:
        names = [each.name for each in self._session.get_outputs()]
        return [dict(zip(names, self._session.run(None, feeds), strict=True))]


def _session(model: ir.Model) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    folder = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder, weight_folder(model))
    content = ir.to_proto(model).SerializeToString()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
