"""Rules for what TensorRT's parser takes: operators, types, zero points, scales and axes."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from trueport.int8.qdq.reading import QuantizedModel, Quantizer, Violation
from trueport.int8.targets.tensorrt import CODE_TYPES, REFUSED_PREFIXES
from trueport.onnx_graph.layers import channel_axis, is_layer
from trueport.onnx_graph.operators import DEQUANTIZE, LAYERS, QUANTIZE
from trueport.onnx_graph.traversal import title

_TYPE = ir.DataType


def is_integer_operator(node: ir.Node) -> bool:
    return node.op_type.startswith(REFUSED_PREFIXES) or "Integer" in node.op_type


def operators(model: QuantizedModel) -> Iterator[Violation]:
    for node in filter(is_integer_operator, model.nodes):
        yield Violation("integer-operator", title(node), node.op_type)


def biases(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.each(DEQUANTIZE):
        uses = each.node.outputs[0].uses()
        if each.code_type == _TYPE.INT32:
            yield Violation("int32-bias", each.name)
        elif any(index == 2 and node.op_type in LAYERS for node, index in uses):
            yield Violation("quantized-bias", each.name)


def types(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        if each.code_type and each.code_type.name not in (*CODE_TYPES, "INT32"):
            yield Violation("unsupported-type", each.name, each.code_type.name.lower())
        if each.node.op_type == QUANTIZE and each.scale is not None:
            tensor, scale = model.shapes.dtype(each.tensor), _TYPE.from_numpy(each.scale.dtype)
            if tensor and tensor != scale:
                kind = "scale-type/wide" if scale == _TYPE.FLOAT else "scale-type"
                yield Violation(kind, each.name, f"{scale.name} for {tensor.name}".lower())


def opsets(model: QuantizedModel) -> Iterator[Violation]:
    present = model.model.opset_imports.get("", 0)
    for node, each in model.quantizers.items():
        needs = {"Q/DQ": 10}
        if each.is_per_channel:
            needs["a scale for each channel"] = 13
        if each.scale is not None and each.scale.dtype.itemsize == 2:
            needs["a 16-bit scale"] = 19
        if each.code_type and each.code_type.name in CODE_TYPES:
            needs[each.code_type.name.lower()] = CODE_TYPES[each.code_type.name]
        what, needed = max(needs.items(), key=lambda need: need[1])
        if needed > present and not node.domain:
            yield Violation("low-opset", each.name, f"{what} needs {needed}, and it has {present}")


def stored_weights(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.each(DEQUANTIZE):
        if each.tensor.is_initializer() and each.tensor.dtype == _TYPE.INT8:
            yield Violation("int8-weights", each.name)


def zero_points(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        zero, scale = each.zero_point, each.scale
        if zero is None:
            if each.has_zero_point:
                yield Violation("zero-point/computed", each.name)
            elif each.node.op_type == QUANTIZE and not each.code_type:
                yield Violation("unsigned-codes/absent", each.name)
        elif (numbers := zero.astype(np.float64)).any():
            yield Violation("zero-point", each.name, f"{numbers[numbers != 0][0]:g}")
        elif scale is not None and zero.size != scale.size:
            yield Violation("zero-point/size", each.name, f"{zero.size} for {scale.size} scales")
        if each.code_type == _TYPE.UINT8 and (zero is None or not zero.any()):
            yield Violation("unsigned-codes", each.name)


def scales(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        if each.scale is None:
            is_static = model.shapes.shape(each.node.inputs[1]) is not None
            yield Violation("computed-scale" if is_static else "bad-scale/shape", each.name)
            continue
        numbers = each.scale.astype(np.float64)
        if (bad := numbers[~(np.isfinite(numbers) & (numbers > 0))]).size:
            yield Violation("bad-scale", each.name, f"{bad[0]:g}")


def axes(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        attributes = each.node.attributes
        if each.scale is None or not each.is_per_channel or attributes.get_int("block_size"):
            continue
        if not each.is_constant:
            yield Violation("per-channel-activation", each.name, f"{each.scale.size} scales")
            continue
        shape = model.shapes.shape(each.tensor)
        if not shape or each.code_type == _TYPE.INT32:
            continue
        axis = attributes.get_int("axis", 0)  # as TensorRT reads it
        if "axis" not in attributes and len(shape) > 1:
            yield Violation("wrong-axis/absent", each.name)
        elif not -len(shape) <= axis < len(shape) or shape[axis] != each.scale.size:
            detail = f"{each.scale.size} scales on axis {axis} of {list(shape)}"
            yield Violation("wrong-axis/count", each.name, detail)
        elif each.node.op_type == DEQUANTIZE:
            yield from _misplaced(each, each.node.outputs[0], axis % len(shape), len(shape))


def pairs(model: QuantizedModel) -> Iterator[Violation]:
    for first in model.each(QUANTIZE):
        for second in filter(None, map(model.quantizers.get, first.node.outputs[0].consumers())):
            one, other = first.scale, second.scale
            if one is not None and other is not None and not np.array_equal(one.flat, other.flat):
                yield Violation("unequal-pair", first.name)


def _misplaced(weight: Quantizer, value: ir.Value, axis: int, rank: int) -> Iterator[Violation]:
    """Follows transposes, since PyTorch quantizes a linear layer's weight before its own."""
    for node, index in value.uses():
        if node.op_type == "Transpose":
            order = list(node.attributes.get_ints("perm") or reversed(range(rank)))
            if axis in order:
                yield from _misplaced(weight, node.outputs[0], order.index(axis), rank)
        elif is_layer(node) and index == 1 and axis != (right := channel_axis(node, rank)):
            detail = f"axis {axis}, but {title(node)} has its outputs on {right}"
            yield Violation("wrong-axis", weight.name, detail)
