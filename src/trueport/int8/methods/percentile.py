"""The range that holds a given share of the values."""

import numpy as np

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.statistics.summary import TensorStatistics


def method(percent: float = 99.999) -> Method:
    def choose(tensor: TensorStatistics) -> float:
        counts, edges = magnitudes(tensor)
        last = np.searchsorted(counts.cumsum(), counts.sum() * (percent / 100))
        # In a tensor of nearly all zeros, the few other values are all that there is to keep.
        return float(edges[last + 1]) if last else tensor.peak

    return Method(choose, "logarithmic")
