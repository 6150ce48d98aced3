"""TensorRT's search on 2,048 bins from zero to the peak, which no order of the data changes."""

import numpy as np

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.methods.divergence import least_divergent
from trueport.int8.statistics.model import TensorStatistics

_BINS = 2048


def _choose(tensor: TensorStatistics) -> float:
    counts, edges = magnitudes(tensor)
    width = tensor.peak / _BINS
    # Rounding the running total keeps counts whole, so that a sparse tail stays sparse.
    below = np.interp(np.arange(_BINS) * width, edges, np.concatenate([[0], counts.cumsum()]))
    linear = np.diff(np.rint(below).astype(np.int64), append=counts.sum())
    return min((least_divergent(linear) + 0.5) * width, tensor.peak)


METHOD = Method(_choose, "logarithmic")
