"""Rules for what TensorRT's parser takes: operators, types, zero points, scales and axes.

They hold for onnx-tensorrt 10.1 and 10.15, unless they name one.
"""

import math
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from trueport.int8.qdq.forms import FP8, INT4, PLACEHOLDER
from trueport.int8.qdq.reading import QuantizedModel, Quantizer, Violation
from trueport.int8.targets.tensorrt import CODE_TYPES, REFUSED_PREFIXES
from trueport.onnx_graph.layers import channel_axis, is_layer
from trueport.onnx_graph.operators import DEQUANTIZE, LAYERS, QUANTIZE
from trueport.onnx_graph.traversal import title

_TYPE = ir.DataType
_FLOATS = (_TYPE.FLOAT, _TYPE.FLOAT16, _TYPE.BFLOAT16)
# ONNX Runtime's own operators for weights of four bits.
_FOUR_BIT = ("MatMulBnb4", "MatMulFpQ4", "GatherBlockQuantized", "QMoE")
_E8M0_NAN = 255


def is_refused(node: ir.Node) -> bool:
    prefixes = (*REFUSED_PREFIXES, *_FOUR_BIT, PLACEHOLDER)
    return node.op_type.startswith(prefixes) or "Integer" in node.op_type


def operators(model: QuantizedModel) -> Iterator[Violation]:
    for node in filter(is_refused, model.nodes):
        kind = "unfinished-export" if node.op_type == PLACEHOLDER else "integer-operator"
        yield Violation(kind, title(node), node.op_type)


def biases(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.each(DEQUANTIZE):
        uses = each.node.outputs[0].uses()
        if each.code_type == _TYPE.INT32:
            yield Violation("int32-bias", each.name)
        elif any(index == 2 and node.op_type in LAYERS for node, index in uses):
            yield Violation("quantized-bias", each.name)


def types(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        if each.code_type in _FLOATS and each.node.op_type == DEQUANTIZE and each.is_constant:
            yield Violation("unfinished-export", each.name, "a DQ of floats")
        elif each.code_type and each.code_type.name not in (*CODE_TYPES, "INT32"):
            yield Violation("unsupported-type", each.name, each.code_type.name.lower())
        elif each.code_type == INT4 and not each.is_constant:
            yield Violation("int4-activation", each.name)


def stated_types(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        is_dq, stated = each.node.op_type == DEQUANTIZE, each.output_type
        if stated and each.zero_point is not None and stated != each.code_type:
            detail = f"output_dtype {stated} with a zero point of {each.code_type}"
            yield Violation("type-mismatch/output", each.name, detail.lower())
        elif is_dq and stated not in (None, *_FLOATS):  # 10.15
            yield Violation("type-mismatch/output", each.name, f"a DQ to {stated}".lower())
        if is_dq and not each.is_dynamic:
            first = model.feeding(each.data)
            stored = each.data.dtype if each.data.is_initializer() else None
            given = first.code_type if first else stored
            taken = each.code_type if each.has_zero_point else each.form.code_type
            if given and taken and given != taken and given not in _FLOATS:
                yield Violation("type-mismatch", each.name, f"{given} read as {taken}".lower())


def scale_types(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        if each.scale is None:
            continue
        scale = _TYPE.from_numpy(each.scale.dtype)
        if scale not in _FLOATS and not _holds_exponents(each):
            yield Violation("scale-type/narrow", each.name, scale.name.lower())
        elif each.node.op_type == QUANTIZE and not each.form.is_mx:
            tensor = model.shapes.dtype(each.tensor)
            # A dynamic Q may have its global scale in FP32 on a tensor of any type.
            if tensor and tensor != scale and not (each.is_dynamic and scale == _TYPE.FLOAT):
                kind = "scale-type/wide" if scale == _TYPE.FLOAT else "scale-type"
                yield Violation(kind, each.name, f"{scale.name} for {tensor.name}".lower())


def opsets(model: QuantizedModel) -> Iterator[Violation]:
    present = model.model.opset_imports.get("", 0)
    for node, each in model.quantizers.items():
        needs = {"Q/DQ": 10}
        if each.is_per_channel:
            needs["a scale for each channel"] = 13
        if each.is_blocked:
            needs["a scale for each block"] = 21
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
            elif each.node.op_type == QUANTIZE and not each.code_type and not each.is_dynamic:
                yield Violation("unsigned-codes/absent", each.name)
        elif (numbers := zero.astype(np.float64)).any():
            yield Violation("zero-point", each.name, f"{numbers[numbers != 0][0]:g}")
        elif scale is not None and zero.size != scale.size and each.code_type != FP8:
            yield Violation("zero-point/size", each.name, f"{zero.size} for {scale.size} scales")
        if each.code_type == _TYPE.UINT8 and (zero is None or not zero.any()):
            is_stored = each.node.op_type == DEQUANTIZE and each.data.is_initializer()
            yield Violation("unsigned-codes/stored" if is_stored else "unsigned-codes", each.name)


def scales(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        stored = each.scale_codes if each.scale is None else each.scale
        if stored is None:
            if not each.is_dynamic:
                is_static = model.shapes.shape(each.scale_input) is not None
                yield Violation("computed-scale" if is_static else "bad-scale/shape", each.name)
            continue
        numbers = stored.astype(np.float64)
        if _holds_exponents(each):
            numbers = np.where(numbers == _E8M0_NAN, np.nan, 1.0)
        # The parser does not look behind a DQ, and a block of zeros rightly has the scale 0.
        is_large_enough = numbers >= 0 if each.scale is None else numbers > 0
        if (bad := numbers[~(np.isfinite(numbers) & is_large_enough)]).size:
            yield Violation("bad-scale", each.name, f"{bad[0]:g}")
        elif not numbers.size:
            yield Violation("bad-scale", each.name, "empty")


def axes(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.quantizers.values():
        count = math.prod(each.scale_shape or ())
        if each.is_blocked and each.is_int8 and not each.is_constant:
            yield Violation("per-channel-activation", each.name, f"{count} scales")
        if not each.is_per_channel or each.form.has_block_shape:
            continue
        if not each.is_constant:
            yield Violation("per-channel-activation", each.name, f"{count} scales")
            continue
        shape = model.shapes.shape(each.tensor)
        if not shape or each.code_type == _TYPE.INT32:
            continue
        axis = each.axis or 0  # as 10.1 reads it
        if each.axis is None and len(shape) > 1:
            yield Violation("wrong-axis/absent", each.name)
        elif not -len(shape) <= axis < len(shape) or shape[axis] != count:
            detail = f"{count} scales on axis {axis} of {list(shape)}"
            yield Violation("wrong-axis/count", each.name, detail)
        elif each.node.op_type == DEQUANTIZE:
            yield from _misplaced(each, each.node.outputs[0], axis % len(shape), len(shape))


def pairs(model: QuantizedModel) -> Iterator[Violation]:
    for first in model.each(QUANTIZE):
        # The scale of a dynamic Q is that of its last output, the scales of its blocks.
        for second in model.readers_of(first.node.outputs[-1]):
            one, other = first.scale, second.scale
            if one is not None and other is not None and not np.array_equal(one.flat, other.flat):
                yield Violation("unequal-pair", first.name)


def _holds_exponents(each: Quantizer) -> bool:
    """MXFP8's scales, in the one form that the parser 10.15 takes."""
    return each.form.is_mx and each.scale is not None and each.scale.dtype == np.uint8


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
