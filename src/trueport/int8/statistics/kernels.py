"""The loops that touch every element of every tensor.

They work on the bits of float32 values, which vectorises where float comparisons do not, and
keeps NaN and infinity apart from everything else. Bin numbers are computed for a block at a
time, so that only the increments are scalar.
"""

import numpy as np
from numpy.typing import NDArray

from trueport.int8.compiled import compiled

_MAGNITUDE = 0x7FFFFFFF
SHIFT = 15  # leaves the exponent and 8 bits of the mantissa
# Half of a ReLU's output is zero, and each increment of one counter waits for the one before.
# So a histogram's first bin is spread over this many counters, which stand before the others.
LANES = 8
_BLOCK = 2048
_LANE = np.arange(_BLOCK, dtype=np.uint16) % LANES


@compiled
def extremes(values: NDArray[np.float32]) -> tuple[float, float]:
    """The lowest and the highest value. If any value is NaN, so is one of them."""
    bits = values.view(np.int32)
    lowest, highest = np.int32(_MAGNITUDE), np.int32(-_MAGNITUDE - 1)
    for position in range(bits.size):
        key = _ordered(bits[position])
        lowest, highest = min(lowest, key), max(highest, key)
    ends = np.array([_ordered(lowest), _ordered(highest)]).view(np.float32)
    return ends[0] + 0.0, ends[1] + 0.0  # no -0.0, which the order of batches could choose


@compiled
def leading_bits(magnitude: float) -> int:
    return int(np.float32(magnitude).view(np.int32) >> SHIFT)


@compiled
def count_logarithmic(values: NDArray[np.float32], first: int, counts: NDArray[np.int64]) -> None:
    """Count magnitudes by their leading bits. The first bin takes `first` and all below."""
    bits, bins = values.view(np.int32), np.empty(_BLOCK, np.uint16)
    for start in range(0, bits.size, _BLOCK):
        block = bits[start : start + _BLOCK]
        for position in range(block.size):
            key = np.int32((block[position] & _MAGNITUDE) >> SHIFT)
            number = np.int32(key - np.int32(first))
            bins[position] = np.uint16(number + LANES - 1) if number > 0 else _LANE[position]
        _increment(counts, bins[: block.size])


@compiled
def count_linear(values: NDArray[np.float32], width: float, counts: NDArray[np.int64]) -> None:
    """Count magnitudes in bins of equal width. The last bin includes its upper edge."""
    # The nudge keeps a value on an edge from rounding down, and is too small to lift another.
    inverse, last = (1 + 2.0**-45) / width, np.float64(counts.size - LANES)
    bins = np.empty(_BLOCK, np.uint16)
    for start in range(0, values.size, _BLOCK):
        block = values[start : start + _BLOCK]
        for position in range(block.size):
            number = np.int32(min(np.float64(abs(block[position])) * inverse, last))
            bins[position] = np.uint16(number + LANES - 1) if number else _LANE[position]
        _increment(counts, bins[: block.size])


@compiled
def _increment(counts: NDArray[np.int64], bins: NDArray[np.uint16]) -> None:
    for position in range(bins.size):
        counts[bins[position]] += 1


@compiled
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return np.int32(bits ^ ((bits >> 31) & _MAGNITUDE))
