"""The range with the least squared error, from rounding and clipping together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.ranges import STEPS
from trueport.int8.statistics.summary import TensorStatistics

Numbers = NDArray[np.float64]


class Noise(NamedTuple):
    """Sums of squares. The arrays have one entry for each range."""

    signal: float
    rounding: Numbers
    clipping: Numbers
    clipped_share: Numbers


def noise(tensor: TensorStatistics, ranges: Numbers) -> Noise:
    """What INT8 does to a tensor's values, worked out from its histogram."""
    counts, edges = magnitudes(tensor)
    values = (edges[:-1] + edges[1:]) / 2
    # Sums of 1, x and x squared over the values below each bin.
    n, x, xx = (np.concatenate([[0], np.cumsum(counts * values**power)]) for power in range(3))
    step = ranges / STEPS
    # A value under half a step becomes zero; one inside the range is off by a uniform error.
    vanish, inside = np.searchsorted(values, step / 2), np.searchsorted(values, ranges, "right")
    rounding = xx[vanish] + (n[inside] - n[vanish]) * step**2 / 12
    beyond = n[-1] - n[inside]
    clipping = (xx[-1] - xx[inside]) - 2 * ranges * (x[-1] - x[inside]) + ranges**2 * beyond
    # Within half a step of the range, a value rounds to the last code anyway.
    clipped_share = 1 - n[np.searchsorted(values, ranges + step / 2, "right")] / n[-1]
    return Noise(float(xx[-1]), rounding, np.maximum(clipping, 0), clipped_share)


def _choose(tensor: TensorStatistics) -> float:
    candidates = magnitudes(tensor)[1][1:]
    errors = noise(tensor, candidates)
    return float(candidates[np.argmin(errors.rounding + errors.clipping)])


METHOD = Method(_choose, "logarithmic")
