"""How each type of element is held in NumPy, and how it lies in memory.

A block is an array with one more axis in front, for the programs that run together. Any axis along
which it does not vary may have length 1. Integers are signed, as their operations decide the sign.
Floats narrower than fp32 are held as fp32, and rounded after every operation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.backends.triton.log import CannotEmulateError

Array = NDArray[Any]
Function = Callable[..., Any]


def same(array: Array) -> Array:
    return array


def unsigned(array: Array) -> Array:
    return array if array.dtype == bool else array.view(f"u{array.itemsize}")


def spread(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def whole(array: Array, shape: tuple[int, ...]) -> Array:
    """With every axis of the block at its length."""
    return spread(array, (len(array), *shape))


@dataclass(frozen=True)
class Format:
    held: np.dtype[Any]
    bits: np.dtype[Any]  # an integer as wide as it is in memory
    decode: Callable[[Array], Array] = same
    encode: Callable[[Array], Array] = same  # rounds to the nearest, and a tie to the even one
    is_narrow: bool = False

    def rounded(self, array: Array) -> Array:
        array = array.astype(self.held, copy=False)
        return self.decode(self.encode(array)) if self.is_narrow else array

    def towards_zero(self, array: Array) -> Array:
        nearest = self.rounded(array)
        # Floats of one sign are in the order of their bits.
        return self.decode(self.encode(nearest) - (abs(nearest) > abs(array)))

    def poison(self, choice: int) -> Array:
        """What stands where a GPU promises nothing."""
        if self.held.kind == "f":
            return self.rounded(np.array([(np.nan, 24576.0, 0.0)[choice]]))
        return np.array([(0x3C6E5B7D, 0x2B5A6C52, 0)[choice]]).astype(self.held)


def _integer(width: int) -> Format:
    return Format(np.dtype(f"i{width}"), np.dtype(f"i{width}"))


def _float(width: int) -> Format:
    held, bits = np.dtype(f"f{width}"), np.dtype(f"i{width}")
    return Format(held, bits, lambda array: array.view(held), lambda array: array.view(bits))


def _narrow(width: int, decode: Function, encode: Function) -> Format:
    return Format(np.dtype("f4"), np.dtype(f"i{width}"), decode, encode, is_narrow=True)


def _to_bf16(array: Array) -> Array:
    bits = array.view(np.int32)
    high = bits >> 16
    nearest = (bits + 0x7FFF + (high & 1)) >> 16
    if (is_nan := np.isnan(array)).any():
        nearest = np.where(is_nan, high | np.where(high & 0x7F, 0, 0x40), nearest)
    return nearest.astype(np.int16)


def _fp8(mantissa: int, finite: int, has_infinity: bool) -> Format:
    """`finite` codes of each sign are numbers. Narrowing saturates, as `cvt.satfinite` does."""
    bias = 2 ** (6 - mantissa) - 1
    exponent, fraction = np.divmod(np.arange(128), 2**mantissa)
    sizes = (fraction / 2**mantissa + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)
    sizes[finite:] = np.nan
    sizes[finite] = np.inf if has_infinity else np.nan
    table = np.concatenate([sizes, -sizes]).astype(np.float32)

    def encode(array: Array) -> Array:
        size = np.minimum(abs(array), table[finite - 1])
        power = np.frexp(np.maximum(size, np.float32(2.0 ** (1 - bias))))[1] - 1
        code = np.rint(np.ldexp(size, mantissa - power)) + (power + bias - 1) * 2**mantissa
        code = np.where(np.isnan(array), 127, code) - 128 * np.signbit(array)
        return np.asarray(code, np.int8)

    return _narrow(1, lambda bits: table.take(unsigned(bits)), encode)


_FORMATS = {
    "i1": Format(np.dtype(bool), np.dtype("i1"), lambda a: a != 0, lambda a: a.astype("i1")),
    **{f"i{8 * width}": _integer(width) for width in (1, 2, 4, 8)},
    "ptr": _integer(8),
    "f64": _float(8),
    "f32": _float(4),
    "f16": _narrow(2, lambda a: a.view("f2").astype("f4"), lambda a: a.astype("f2").view("i2")),
    "bf16": _narrow(2, lambda a: (a.astype("i4") << 16).view("f4"), _to_bf16),
    "f8E4M3FN": _fp8(3, 127, has_infinity=False),
    "f8E5M2": _fp8(2, 124, has_infinity=True),
}


def format_of(element: str) -> Format:
    if element not in _FORMATS:
        raise CannotEmulateError(f"the type {element}")
    return _FORMATS[element]


def saturated(array: Array, dtype: np.dtype[Any]) -> Array:
    """Floats as integers, as a GPU converts them: towards zero, within the range, and NaN as 0."""
    limits = np.iinfo(dtype)
    inside = (array > limits.min) & (array < limits.max)
    if inside.all():
        return array.astype(dtype)
    result = np.where(inside, array, 0).astype(dtype)
    result[array >= limits.max] = limits.max
    result[array <= limits.min] = limits.min
    return result
