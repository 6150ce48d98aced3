"""The range with the least squared error, from rounding and clipping together."""

import numpy as np

from trueport.int8.methods.base import Method, magnitudes
from trueport.int8.methods.noise import noise
from trueport.int8.statistics.model import TensorStatistics


def _choose(tensor: TensorStatistics) -> float:
    candidates = magnitudes(tensor)[1][1:]
    errors = noise(tensor, candidates)
    return float(candidates[np.argmin(errors.rounding + errors.clipping)])


METHOD = Method(_choose, "logarithmic")
