"""TensorRT's EntropyCalibration2, to the bit."""

import numpy as np

from trueport.int8.methods.base import Method
from trueport.int8.methods.divergence import least_divergent
from trueport.int8.statistics.model import TensorStatistics


def _choose(tensor: TensorStatistics) -> float:
    histogram = tensor.doubling
    assert histogram
    amax = (least_divergent(histogram.counts) + 0.5) * histogram.top / histogram.BINS
    return float(np.float32(min(amax, float(np.finfo(np.float32).max))))


METHOD = Method(_choose, "doubling", like_tensorrt=True)
