"""Rules for the zero point, the scale and the axis of each Q and DQ."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from trueport.int8.qdq.reading import QuantizedModel, Quantizer
from trueport.int8.qdq.rules.base import Breach
from trueport.onnx_graph.layers import channel_axis, is_layer
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.traversal import title


def zero_points(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.quantizers.values():
        zero, scale = each.zero_point, each.scale
        if zero is None:
            if each.has_zero_point:
                yield Breach("zero-point/computed", each.name)
            elif each.node.op_type == QUANTIZE and not each.code_type:
                yield Breach("unsigned-codes/absent", each.name)
        elif (numbers := zero.astype(np.float64)).any():
            yield Breach("zero-point", each.name, f"{numbers[numbers != 0][0]:g}")
        elif scale is not None and zero.size != scale.size:
            yield Breach("zero-point/size", each.name, f"{zero.size} for {scale.size} scales")
        if each.code_type == ir.DataType.UINT8 and (zero is None or not zero.any()):
            yield Breach("unsigned-codes", each.name)


def scales(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.quantizers.values():
        if each.scale is None:
            is_static = model.shapes.shape(each.node.inputs[1]) is not None
            yield Breach("computed-scale" if is_static else "bad-scale/shape", each.name)
            continue
        numbers = each.scale.astype(np.float64)
        if (bad := numbers[~(np.isfinite(numbers) & (numbers > 0))]).size:
            yield Breach("bad-scale", each.name, f"{bad[0]:g}")


def axes(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.quantizers.values():
        attributes = each.node.attributes
        if each.scale is None or not each.is_per_channel or attributes.get_int("block_size"):
            continue
        if not each.is_constant:
            yield Breach("per-channel-activation", each.name, f"{each.scale.size} scales")
            continue
        shape = model.shapes.shape(each.tensor)
        if not shape or each.code_type == ir.DataType.INT32:
            continue
        axis = attributes.get_int("axis", 0)  # as TensorRT reads it
        if "axis" not in attributes and len(shape) > 1:
            yield Breach("wrong-axis/absent", each.name)
        elif not -len(shape) <= axis < len(shape) or shape[axis] != each.scale.size:
            detail = f"{each.scale.size} scales on axis {axis} of {list(shape)}"
            yield Breach("wrong-axis/count", each.name, detail)
        elif each.node.op_type == DEQUANTIZE:
            yield from _misplaced(each, each.node.outputs[0], axis % len(shape), len(shape))


def pairs(model: QuantizedModel) -> Iterator[Breach]:
    for first in model.each(QUANTIZE):
        for second in filter(None, map(model.quantizers.get, first.node.outputs[0].consumers())):
            one, other = first.scale, second.scale
            if one is not None and other is not None and not np.array_equal(one.flat, other.flat):
                yield Breach("unequal-pair", first.name)


def _misplaced(weight: Quantizer, value: ir.Value, axis: int, rank: int) -> Iterator[Breach]:
    """Follows transposes, since PyTorch quantizes a linear layer's weight before its own."""
    for node, index in value.uses():
        if node.op_type == "Transpose":
            order = list(node.attributes.get_ints("perm") or reversed(range(rank)))
            if axis in order:
                yield from _misplaced(weight, node.outputs[0], order.index(axis), rank)
        elif is_layer(node) and index == 1 and axis != (right := channel_axis(node, rank)):
            detail = f"axis {axis}, but {title(node)} has its outputs on {right}"
            yield Breach("wrong-axis", weight.name, detail)
