"""Running a 16-bit model with true 16-bit tensors.

On a CPU, ONNX Runtime computes most FP16 nodes in FP32 and drops the casts between them, so an
overflow vanishes. It has next to no BF16. It does keep a cast that loses digits on purpose.
"""

import copy
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from trueport.onnx_graph.editing import Namer, interpose
from trueport.onnx_graph.float16.types import BY_DTYPE, SINGLE, infer_types
from trueport.onnx_graph.operators import MOVING
from trueport.onnx_graph.traversal import values_of

_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "precision"}


@dataclass
class EmulatePass(ir.passes.InPlacePass):
    """Each node computes in FP32, and each 16-bit result is rounded to its type at once.

    So a product accumulates in FP32, as on tensor cores. The rounded tensors keep their names.
    Then `narrow` has those, and `untyped` the tensors of which ONNX cannot tell the type.
    """

    narrow: set[str] = field(default_factory=set)
    untyped: list[str] = field(default_factory=list)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if model.functions:
            InlinePass()(model)
        infer_types(model)
        self._namer, values = Namer(model), values_of(model)
        self.untyped = [str(value.name) for value in values if not value.type and value.uses()]
        for node in model.graph.all_nodes():
            _widen_attributes(node)
        for value in values:
            if (dtype := value.dtype) in BY_DTYPE:
                self._widen(value, dtype)
        return ir.passes.PassResult(model, modified=True)

    def _widen(self, value: ir.Value, dtype: ir.DataType) -> None:
        node, name = value.producer(), str(value.name)
        if value.is_initializer():
            self._read_through(value, [SINGLE])
            return
        value.type = copy.deepcopy(value.type)  # a clone shares it
        value.dtype = SINGLE
        if not isinstance(value.type, ir.TensorType):
            return
        self.narrow.add(name)
        if not node:
            self._read_through(value, [dtype, SINGLE])
        elif node.op_type not in MOVING:
            interpose(node, widened := _cast(value, SINGLE), self._namer.fresh(f"{name}_exact"))
            rounded = self._namer.before(widened, _cast(value, dtype), f"{name}_rounded")
            widened.replace_input_with(0, rounded)

    def _read_through(self, value: ir.Value, dtypes: list[ir.DataType]) -> None:
        assert value.graph
        uses, first, result = list(value.uses()), value.graph[0], value
        for dtype in dtypes:
            result = self._namer.before(first, _cast(result, dtype), f"{value.name}_cast")
        for node, place in uses:
            node.replace_input_with(place, result)
        for place, output in enumerate(value.graph.outputs):
            if output is value and value.is_initializer():
                value.graph.outputs[place] = result


def _widen_attributes(node: ir.Node) -> None:
    for name, attribute in list(node.attributes.items()):
        if name in _TYPE_ATTRIBUTES and attribute.value in BY_DTYPE:
            node.attributes[name] = ir.AttrInt64(name, SINGLE)
        elif attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype in BY_DTYPE:
            widened = attribute.value.numpy().astype(np.float32)
            node.attributes[name] = ir.AttrTensor(name, ir.tensor(widened))


def _cast(value: ir.Value, to: ir.DataType) -> ir.Node:
    node = ir.node("Cast", [value], {"to": int(to)})
    node.outputs[0].dtype = to
    return node
