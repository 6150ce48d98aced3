"""TensorRT's search for the range that loses the least information."""

import math

import numpy as np
from numpy.typing import NDArray

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.statistics.jit import compiled
from trueport.int8.statistics.summary import TensorStatistics

LEVELS = 128
# Costs that are equal on paper differ by rounding, and a tie must go to the larger range.
_TIE = 1e-12
_BINS = 2048


@compiled
def least_divergent(histogram: NDArray[np.int64]) -> int:
    """How many bins to keep, so that 128 levels have the least Kullback-Leibler divergence.

    P is the kept bins, with the clipped tail added to the last. Q gives each level's mass, without
    the tail, in equal parts to the level's bins that P occupies. So the sum of P ln(P/Q) needs
    one term for each level, and prefix sums give those.
    """
    size = histogram.size
    mass, occupied, p_log_p = np.zeros(size + 1), np.zeros(size + 1), np.zeros(size + 1)
    for k in range(size):
        count = histogram[max(k, 1)]  # the first bin holds the zeros, which any range keeps
        mass[k + 1] = mass[k] + count
        occupied[k + 1] = occupied[k] + (count > 0)
        p_log_p[k + 1] = p_log_p[k] + count * math.log(max(count, 1))
    total, best, least = mass[size], size, math.inf
    for kept in range(LEVELS, size + 1):
        tail, last = total - mass[kept], total - mass[kept - 1]
        newly_occupied = tail > 0 and histogram[kept - 1] == 0
        if occupied[kept] + newly_occupied <= 1:
            continue
        cost = p_log_p[kept - 1] + last * math.log(max(last, 1.0))
        for level in range(LEVELS):
            start, end = -(-level * kept // LEVELS), -(-(level + 1) * kept // LEVELS)
            q, bins = mass[end] - mass[start], occupied[end] - occupied[start]
            p = q
            if level == LEVELS - 1:
                p, bins = q + tail, bins + newly_occupied
            if p > 0:
                cost -= p * math.log(q / bins) if q > 0 else -math.inf
        if cost < math.inf:
            cost = cost / total + math.log(mass[kept] / total)
            if cost <= least + _TIE:
                best, least = kept, min(cost, least)
    return best


def _choose(tensor: TensorStatistics) -> float:
    """On 2,048 bins from zero to the peak, which no order of the data changes."""
    counts, edges = magnitudes(tensor)
    width = tensor.peak / _BINS
    # Rounding the running total keeps counts whole, so that a sparse tail stays sparse.
    below = np.interp(np.arange(_BINS) * width, edges, np.concatenate([[0], counts.cumsum()]))
    linear = np.diff(np.rint(below).astype(np.int64), append=counts.sum())
    return min((least_divergent(linear) + 0.5) * width, tensor.peak)


def _like_tensorrt(tensor: TensorStatistics) -> float:
    """EntropyCalibration2, to the bit."""
    histogram = tensor.doubling
    assert histogram
    amax = (least_divergent(histogram.counts) + 0.5) * histogram.top / histogram.BINS
    return float(np.float32(min(amax, float(np.finfo(np.float32).max))))


METHOD = Method(_choose, "logarithmic")
TENSORRT = Method(_like_tensorrt, "doubling", like_tensorrt=True)
