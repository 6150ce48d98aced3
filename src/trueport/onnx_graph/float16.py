"""Turning an FP32 model into an FP16 one."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer, interpose
from trueport.onnx_graph.shapes import Shapes

_SINGLE, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
_FP16_LEAST, _FP16_MAX = 2.0**-14, 65504.0  # of normal numbers
_HEADROOM = 4  # for data that was not seen


@dataclass
class Float16Pass(ir.passes.InPlacePass):
    """Each node computes in FP16, unless it is in `kept` or ONNX does not define it so.

    - `floats` are the FP32 tensors, which stored types do not tell reliably.
    - The model's inputs and outputs stay FP32, as does what a branch or a loop reads.
    - A tensor is cast once, however many nodes need the other type.
    """

    floats: Collection[ir.Value]
    kept: Collection[ir.Node]

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer, graph = Namer(model), model.graph
        halves: dict[ir.Value, ir.Value] = {}
        for node in list(graph):
            places = None if node in self.kept else self._places(node, model.opset_imports[""])
            if not places:
                continue
            for index in places[0]:
                value = node.inputs[index]
                assert value
                if value not in halves:
                    halves[value] = _halved(value, node, namer)
                node.replace_input_with(index, halves[value])
            for value in (node.outputs[index] for index in places[1]):
                # Every reader gets it as FP32. The cast goes again if they all turn to FP16.
                cast = _cast(value, _SINGLE)
                interpose(node, cast, namer.fresh(f"{value.name}_fp16"))
                value.type, halves[cast.outputs[0]] = ir.TensorType(_HALF), value
        return ir.passes.PassResult(model, modified=bool(halves))

    def _is_float(self, value: ir.Value | None) -> bool:
        return bool(value and (value in self.floats or value.dtype == _SINGLE))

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


def to_float16(model: ir.Model, unfit: set[str]) -> list[str]:
    """Gives the tensors that stay in FP32: the `unfit` ones, and constants that are so."""
    shapes, graph = Shapes(model), model.graph
    for name, value in graph.initializers.items():
        if value.dtype == _SINGLE and not fits_fp16(finite_peak(stored(value)), 1):
            unfit.add(name)
    values = ir.convenience.create_value_mapping(graph)
    kept = {
        node
        for node in graph
        for value in filter(None, (*node.inputs, *node.outputs))
        if value.name in unfit or (value.name and shapes.dtype(value) is None)
    }
    floats = {value for value in values.values() if shapes.dtype(value) == _SINGLE}
    Float16Pass(floats, kept)(model)
    RemoveUnusedNodesPass()(model)
    return [name for name in values if name in unfit]


def fits_fp16(peak: float, headroom: float = _HEADROOM) -> bool:
    """Whether a tensor is neither too large, nor so small throughout that little would be left."""
    return not peak or _FP16_LEAST <= peak <= _FP16_MAX / headroom


def finite_peak(tensor: np.ndarray) -> float:
    peak = max(tensor.max(initial=0), -tensor.min(initial=0))
    return float(peak) if np.isfinite(peak) else finite_peak(tensor[np.isfinite(tensor)])


def _halved(value: ir.Value, reader: ir.Node, namer: Namer) -> ir.Value:
    if value.const_value is not None:
        return namer.initializer(f"{value.name}_fp16", stored(value).astype(np.float16))
    return namer.before(reader, _cast(value, _HALF), f"{value.name}_fp16")


def _cast(value: ir.Value, to: ir.DataType) -> ir.Node:
    node = ir.node("Cast", [value], {"to": int(to)})
    node.outputs[0].dtype, node.outputs[0].shape = to, value.shape
    return node
