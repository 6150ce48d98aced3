"""Rules for scales that each cover a block, as INT4, NVFP4 and MXFP8 have them.

"The parser" is onnx-tensorrt, and "the reference" is TensorRT's own, of its layers.
"""

import math
from collections.abc import Iterator

import onnx_ir as ir

from trueport.int8.qdq.forms import BLOCK_SIZES, FP4, FP8, INT4
from trueport.int8.qdq.reading import QuantizedModel, Quantizer, Violation


def stored_blocks(model: QuantizedModel) -> Iterator[Violation]:
    """The parser, 10.1 and 10.15 alike, infers the blocks from the two shapes."""
    for each in model.quantizers.values():
        scales, shape = each.scale_shape, model.fixed_shape(each.data)
        if not each.is_blocked or each.form.has_block_shape or scales is None or shape is None:
            continue
        detail = f"scales {list(scales)} for {list(shape)}"
        pairs = zip(shape, scales, strict=False)
        axes = [axis for axis, (size, count) in enumerate(pairs) if size != count]
        if len(scales) != len(shape) or len(axes) != 1:
            yield Violation("wrong-blocks", each.name, detail)
            continue
        (axis,) = axes
        size, rest = divmod(shape[axis], scales[axis])
        if rest or each.block_size not in (None, size):
            stated = f" in blocks of {each.block_size}" if each.block_size else ""
            yield Violation("wrong-blocks/count", each.name, detail + stated)
            continue
        yield from _of_block(each, axis, size, len(shape))
        if each.axis is not None and each.axis % len(shape) != axis:
            yield Violation("wrong-blocks/stated", each.name, f"axis {each.axis}, but {detail}")


def dynamic_blocks(model: QuantizedModel) -> Iterator[Violation]:
    """The parser 10.15 checks the size and the scale, and the reference gives the rest."""
    for each in model.quantizers.values():
        if not each.form.is_dynamic:
            continue
        if fault := _misplaced_scale(each):
            yield Violation("bad-scale/global", each.name, fault)
        if each.scale_type not in (None, FP8) and each.form.code_type == FP4:
            yield Violation("scale-type/blocks", each.name, str(each.scale_type).lower())
        if not each.form.code_type:
            continue
        size, shape = each.block_size or BLOCK_SIZES[each.form.code_type], model.sizes(each.tensor)
        axis = each.form.axis if each.axis is None else each.axis
        if shape is None:
            yield from _of_block(each, 0, size, 1)
            continue
        if not -len(shape) <= axis < len(shape):
            yield Violation("wrong-blocks/axis", each.name, f"axis {axis} of {len(shape)} axes")
            continue
        yield from _of_block(each, axis % len(shape), size, len(shape))
        if (shape[axis] or 0) % size:
            detail = f"{shape[axis]} values in blocks of {size}"
            yield Violation("wrong-blocks/count", each.name, detail)
        for reader in model.readers_of(each.node.outputs[0]):
            is_across = reader.axis is not None and (reader.axis - axis) % len(shape)
            if is_across or reader.block_size not in (None, size):
                yield Violation("wrong-blocks/stated", each.name, "its Q and DQ state other blocks")


def packing(model: QuantizedModel) -> Iterator[Violation]:
    """Two codes share a byte. For INT4 the parser 10.1 wants that within each row."""
    for each in model.quantizers.values():
        if each.code_type in (INT4, FP4) and (shape := model.fixed_shape(each.data)):
            if math.prod(shape) % 2:
                yield Violation("odd-size", each.name, str(list(shape)))
            elif each.code_type == INT4 and shape[-1] % 2:
                yield Violation("odd-size/row", each.name, str(list(shape)))


def _of_block(each: Quantizer, axis: int, size: int, rank: int) -> Iterator[Violation]:
    """By the reference. The parser leaves these to the builder, but for a dynamic Q's size."""
    if axis < rank - 2:
        yield Violation("wrong-blocks/axis", each.name, f"axis {axis} of {rank} axes")
    kind = each.code_type
    if kind == FP4 or (kind == FP8 and each.form.is_mx):
        if size != BLOCK_SIZES[kind]:
            variant = "size" if each.form.is_dynamic else "unusual"
            yield Violation(f"wrong-blocks/{variant}", each.name, f"blocks of {size}")
    elif kind in (ir.DataType.INT8, FP8):
        yield Violation("wrong-blocks/type", each.name, kind.name.lower())


def _misplaced_scale(each: Quantizer) -> str | None:
    given = each.scale_input
    if each.form.is_mx:
        return "MXFP8 takes none" if given else None
    if given is None:
        return None if each.form.has_block_shape else "it has none"
    if each.scale is None:
        return "it is not a constant"
    return None if each.scale.size == 1 else f"it has {each.scale.size} values"
