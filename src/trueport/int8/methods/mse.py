"""The range with the least squared error, from rounding and clipping together."""

import numpy as np

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.ranges.model import STEPS
from trueport.int8.statistics.model import TensorStatistics


def _choose(tensor: TensorStatistics) -> float:
    counts, edges = magnitudes(tensor)
    values, candidates = (edges[:-1] + edges[1:]) / 2, edges[1:]
    # Sums of 1, x and x squared over the values below each bin.
    n, x, xx = (np.concatenate([[0], np.cumsum(counts * values**power)]) for power in range(3))
    step = candidates / STEPS
    # A value under half a step becomes zero; one inside the range is off by a uniform error.
    vanish, inside = np.searchsorted(values, step / 2), np.arange(1, len(edges))
    rounding = xx[vanish] + (n[inside] - n[vanish]) * step**2 / 12
    clipping = (
        (xx[-1] - xx[inside])
        - 2 * candidates * (x[-1] - x[inside])
        + candidates**2 * (n[-1] - n[inside])
    )
    return float(candidates[np.argmin(rounding + clipping)])


METHOD = Method(_choose, "logarithmic")
