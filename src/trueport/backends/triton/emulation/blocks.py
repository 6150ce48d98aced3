"""The operations that make, rearrange and multiply whole blocks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trueport.backends.triton.emulation.formats import (
    Array,
    Function,
    format_of,
    same,
    spread,
    whole,
)
from trueport.backends.triton.emulation.ttir import Op


def _range(op: Op) -> Function:
    array = np.arange(op.number("start"), op.number("end"), dtype=np.int32)[None]
    return lambda: array


def _splat(op: Op) -> Function:
    shape = (-1,) + (1,) * len(op.results[0].shape)
    return lambda x: x.reshape(shape)


def _expand(op: Op) -> Function:
    index = (slice(None),) * (op.number("axis") + 1) + (None,)
    return lambda x: x[index]


def _reshape(op: Op) -> Function:
    before, after = op.operands[0].shape, op.results[0].shape
    return lambda x: whole(x, before).reshape(-1, *after)


def _transpose(op: Op) -> Function:
    order = (0, *(axis + 1 for axis in op.numbers("order")))
    return lambda x: x.transpose(order)


def _aligned(op: Op, *operands: Array) -> list[Array]:
    programs = max(map(len, operands))
    pairs = zip(operands, op.operands, strict=True)
    return [spread(array, (programs, *value.shape)) for array, value in pairs]


def _gather(op: Op) -> Function:
    axis = op.number("axis")
    length = op.operands[0].shape[axis]

    def gather(*operands: Array) -> Array:
        source, index = _aligned(op, *operands)
        found = np.take_along_axis(source, index.astype(np.intp) % length, axis + 1)
        poison = format_of(op.results[0].element).poison(0)
        return np.where((index >= 0) & (index < length), found, poison)

    return gather


def _histogram(op: Op) -> Function:
    (bins,) = op.results[0].shape

    def histogram(*operands: Array) -> Array:
        values, *mask = _aligned(op, *operands)
        counts = (values >= 0) & (values < bins) & (mask[0] if mask else True)
        places = values + bins * np.arange(len(values))[:, None]
        found = np.bincount(places[counts], minlength=bins * len(values))
        return found.reshape(-1, bins).astype(np.int32)

    return histogram


def _tf32(x: Array) -> Any:
    """Tensor cores read 10 bits of the mantissa, and ignore the rest."""
    return (x.view(np.int32) & -(2**13)).view(np.float32)


def _dot(op: Op) -> Function:
    left, right, _ = op.operands
    result = format_of(op.results[0].element)
    is_tf32 = left.element == "f32" and op.attributes.get("inputPrecision") == "0"

    def read(x: Array, shape: tuple[int, ...]) -> Array:
        if result.held.kind == "i":
            x = x.astype(np.float64)  # exact, and far faster than NumPy's product of integers
        return np.ascontiguousarray(whole(_tf32(x) if is_tf32 else x, shape))

    def dot(a: Array, b: Array, total: Array) -> Array:
        product = read(a, left.shape) @ read(b, right.shape)
        if result.held.kind == "i":
            product = product.astype(np.int64)
        return result.rounded(product + total)

    return dot


_FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
_SCALED_TYPES = {0: "f8E4M3FN", 1: "f8E5M2", 4: "fp4"}


def _unpacked(x: Array, kind: int, axis: int) -> Array:
    if x.dtype.kind == "f":
        return x
    if _SCALED_TYPES.get(kind) != "fp4":
        return format_of(_SCALED_TYPES.get(kind, "bf16")).decode(x)
    pairs = _FP4[np.stack([x & 15, x >> 4 & 15], axis)]
    shape = list(x.shape)
    shape[axis] *= 2
    return pairs.reshape(shape)


def _scaled_dot(op: Op) -> Function:
    has_scale = op.numbers("operandSegmentSizes")[3:]

    def read(x: Array, side: str, along: int, scale: Array | None) -> Array:
        is_along = op.attributes.get(f"{'lhs' if side == 'a' else 'rhs'}_k_pack") != "false"
        x = _unpacked(x, op.number(f"{side}_elem_type"), along if is_along else -3 - along)
        if scale is None:
            return x
        if scale.dtype.kind == "i":  # a bare exponent
            scale = np.where(scale == -1, math.nan, 2.0 ** (scale.view("u1") - 127.0)).astype("f4")
        scale = scale.repeat(x.shape[along] // scale.shape[-1], -1).swapaxes(-1, along)
        return np.asarray(x * scale)

    def dot(*operands: Array) -> Any:
        a, b, total, *scales = _aligned(op, *operands)
        a_scale, b_scale = (scales.pop(0) if present else None for present in has_scale)
        return read(a, "a", -1, a_scale) @ read(b, "b", -2, b_scale) + total

    return dot


BUILDERS: dict[str, Callable[[Op], Function]] = {
    "tt.make_range": _range,
    "tt.splat": _splat,
    "tt.unsplat": _splat,
    "tt.broadcast": lambda op: same,
    "tt.expand_dims": _expand,
    "tt.reshape": _reshape,
    "tt.trans": _transpose,
    "tt.join": lambda op: lambda a, b: np.stack(np.broadcast_arrays(a, b), -1),
    "tt.split": lambda op: lambda x: (x[..., 0], x[..., -1]),
    "tt.cat": lambda op: lambda a, b: np.concatenate(_aligned(op, a, b), 1),
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.dot": _dot,
    "tt.dot_scaled": _scaled_dot,
}
