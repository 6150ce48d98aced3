"""What a method is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trueport.int8.statistics.histograms import Counts
from trueport.int8.statistics.summary import HistogramKind, TensorStatistics


@dataclass(frozen=True)
class Method:
    """Chooses the range of a finite tensor that is not all zero."""

    choose: Callable[[TensorStatistics], float]
    histogram: HistogramKind | None = None
    # Whether constants are clipped too, and pooling takes its input's scale.
    like_tensorrt: bool = False


def magnitudes(tensor: TensorStatistics) -> tuple[Counts, NDArray[np.float64]]:
    """The counts and edges of the logarithmic histogram, which end at the peak."""
    assert tensor.logarithmic
    return tensor.logarithmic.counts, np.minimum(tensor.logarithmic.edges, tensor.peak)
