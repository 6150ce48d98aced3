"""Turning an FP32 model into an FP16 one."""

from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir

from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer

_SINGLE, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


class Float16Pass(ir.passes.InPlacePass):
    """Each node computes in FP16, unless it is in `kept` or ONNX does not define it so.

    - `floats` are the FP32 tensors, which stored types do not tell reliably.
    - The model's inputs and outputs stay FP32, as does what a branch or a loop reads.
    - A tensor is cast once, however many nodes need the other type.
    """

    def __init__(self, floats: Collection[ir.Value], kept: Collection[ir.Node]) -> None:
        super().__init__()
        self._floats, self._kept = floats, kept

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer, graph = Namer(model), model.graph
        halves: dict[ir.Value, ir.Value] = {}
        for node in list(graph):
            places = None if node in self._kept else self._places(node, model.opset_imports[""])
            if not places:
                continue
            for index in places[0]:
                value = node.inputs[index]
                assert value
                if value not in halves:
                    halves[value] = _halved(value, node, namer)
                node.replace_input_with(index, halves[value])
            for value in (node.outputs[index] for index in places[1]):
                # Every reader gets an FP32 twin. It goes again if they all turn to FP16.
                cast = _cast(value, _SINGLE)
                node.append(cast)
                single, name = cast.outputs[0], value.name
                value.replace_all_uses_with(single, replace_graph_outputs=True)
                cast.replace_input_with(0, value)
                value.name, value.type = namer.fresh(f"{name}_fp16"), ir.TensorType(_HALF)
                single.name, halves[single] = name, value
        return ir.passes.PassResult(model, modified=bool(halves))

    def _is_float(self, value: ir.Value | None) -> bool:
        return bool(value and (value in self._floats or value.dtype == _SINGLE))

    def _places(self, node: ir.Node, opset: int) -> tuple[list[int], list[int]] | None:
        """The inputs and the outputs that have the type of the node's first float input."""
        has_body = any(each.type == ir.AttributeType.GRAPH for each in node.attributes.values())
        if node.domain or has_body or not onnx.defs.has(node.op_type) or "Sequence" in node.op_type:
            return None
        schema = onnx.defs.get_schema(node.op_type, opset)
        inputs, outputs = (
            {
                index: formal[min(index, len(formal) - 1)]
                for index, value in enumerate(values)
                if self._is_float(value)
            }
            for values, formal in ((node.inputs, schema.inputs), (node.outputs, schema.outputs))
        )
        first = next(iter(inputs.values()), None)
        if not first or "tensor(float16)" not in first.types:
            return None
        return (
            [index for index, each in inputs.items() if each.type_str == first.type_str],
            [index for index, each in outputs.items() if each.type_str == first.type_str],
        )


def _halved(value: ir.Value, reader: ir.Node, namer: Namer) -> ir.Value:
    if value.const_value is not None:
        return namer.initializer(f"{value.name}_fp16", stored(value).astype(np.float16))
    cast = _cast(value, _HALF)
    cast.outputs[0].name = namer.fresh(f"{value.name}_fp16")
    reader.prepend(cast)
    return cast.outputs[0]


def _cast(value: ir.Value, to: ir.DataType) -> ir.Node:
    node = ir.node("Cast", [value], {"to": int(to)})
    node.outputs[0].dtype, node.outputs[0].shape = to, value.shape
    return node
