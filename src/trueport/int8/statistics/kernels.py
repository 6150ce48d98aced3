"""The loops that touch every element of every tensor.

They work on the bits of float32 values, which vectorises where float comparisons do not, and
keeps NaN and infinity apart from everything else. Bin numbers are computed for a block at a
time, so that only the increments are scalar.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from trueport.int8.statistics.jit import compiled

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_NO_LOWEST, _NO_HIGHEST = np.int32(_MAGNITUDE), np.int32(-_MAGNITUDE - 1)
SHIFT = 15  # leaves the exponent and 8 bits of the mantissa
# Half of a ReLU's output is zero, and each increment of one counter waits for the one before.
# So a histogram's first bin is spread over this many counters, which stand before the others.
LANES = 8
_BLOCK = 2048
_LINE = 16  # floats in a line of the processor's cache
_LANE = np.arange(_BLOCK, dtype=np.uint16) % LANES


def _prefetch(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, keep_near, data = number(0), number(3), number(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), for_reading, keep_near, data]
        )

    return numba.void(numba.intp), emit


# For compiled code: a hint that this address is read soon. Any address is harmless.
prefetch = cast(Callable[[int], None], intrinsic(_prefetch))


@compiled
def extremes(values: NDArray[np.float32]) -> tuple[float, float]:
    """The lowest and the highest value. If any value is NaN, so is one of them."""
    lowest, highest = _widened(values.view(np.int32), _NO_LOWEST, _NO_HIGHEST)
    return _as_floats(lowest, highest)


@compiled
def count_logarithmic(
    values: NDArray[np.float32], first: int, counts: NDArray[np.int64]
) -> tuple[float, float, int]:
    """Count magnitudes by their leading bits. Gives the extremes, and the new `first`.

    The first bin takes `first` and all below, and the bins slide up so that the last holds the
    largest magnitude. If `counts` has two rows, the second takes the negative values.
    """
    bits, bins, flat = values.view(np.int32), np.empty(_BLOCK, np.uint16), counts.reshape(-1)
    lowest, highest = _NO_LOWEST, _NO_HIGHEST
    second_row = np.uint16(flat.size - counts.shape[1])
    if bits.size > flat.size:  # the model has pushed the counters out of the cache since last time
        for row in counts:
            for line in range(row.size // 2, row.size, _LINE // 2):
                prefetch(row.ctypes.data + 8 * line)
    for start in range(0, bits.size, _BLOCK):
        block = bits[start : start + _BLOCK]
        lowest, highest = _widened(block, lowest, highest)
        peak = max(int(highest), -1 - int(lowest))  # the bits of the largest magnitude
        if peak >= _INFINITY:
            continue
        needed = (peak >> SHIFT) - (counts.shape[1] - LANES)
        if needed > first:
            slide(counts, needed - first)
            first = needed
        for position in range(block.size):
            key = np.int32((block[position] & _MAGNITUDE) >> SHIFT)
            number = np.int32(key - np.int32(first))
            place = np.uint16(number + LANES - 1) if number > 0 else _LANE[position]
            bins[position] = np.uint16(place + second_row) if block[position] < 0 else place
        _increment(flat, bins[: block.size], block.ctypes.data + 4 * _BLOCK)
    ends = _as_floats(lowest, highest)
    return ends[0], ends[1], first


@compiled
def slide(counts: NDArray[np.int64], bins: int) -> None:
    """Move each row's counts down, into the first bin as far as they leave the row."""
    for row in counts:
        for old in range(LANES, row.size):
            count, row[old] = row[old], 0
            row[max(old - bins, LANES - 1)] += count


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
        _increment(counts, bins[: block.size], block.ctypes.data + 4 * _BLOCK)


@compiled
def _increment(counts: NDArray[np.int64], bins: NDArray[np.uint16], next_block: int) -> None:
    """The increments leave the memory idle, so the next block is fetched meanwhile."""
    for line in range(bins.size // _LINE):
        prefetch(next_block + 4 * _LINE * line)
        for position in range(_LINE):
            counts[bins[_LINE * line + position]] += 1
    for position in range(bins.size // _LINE * _LINE, bins.size):
        counts[bins[position]] += 1


@compiled
def _widened(
    bits: NDArray[np.int32], lowest: np.int32, highest: np.int32
) -> tuple[np.int32, np.int32]:
    for position in range(bits.size):
        key = _ordered(bits[position])
        lowest, highest = min(lowest, key), max(highest, key)
    return lowest, highest


@compiled
def _as_floats(lowest: np.int32, highest: np.int32) -> tuple[float, float]:
    ends = np.array([_ordered(lowest), _ordered(highest)]).view(np.float32)
    return ends[0] + 0.0, ends[1] + 0.0  # no -0.0, which the order of batches could choose


@compiled
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return np.int32(bits ^ ((bits >> 31) & _MAGNITUDE))
