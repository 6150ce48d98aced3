"""Two histograms of magnitudes: one that no order changes, and TensorRT's."""

import numpy as np
from numpy.typing import NDArray

from trueport.int8.statistics.kernels import (
    LANES,
    SHIFT,
    count_linear,
    count_logarithmic,
    leading_bits,
)

Counts = NDArray[np.int64]


class _Histogram:
    BINS: int

    def __init__(self, counts: Counts | None = None) -> None:
        self._counters = np.zeros(LANES - 1 + self.BINS, np.int64)
        if counts is not None:
            self._set(counts)

    @property
    def counts(self) -> Counts:
        return np.concatenate([[self._counters[:LANES].sum()], self._counters[LANES:]])

    def _set(self, counts: Counts) -> None:
        self._counters[:] = 0
        self._counters[LANES - 1 : LANES - 1 + len(counts)] = counts


class LogHistogram(_Histogram):
    """256 bins to an octave, for the 24 octaves that end at the largest magnitude.

    A bin is a float32's exponent and the first 8 bits of its mantissa, so its edges do not depend
    on the data, and counts merge exactly. The first bin reaches down to zero.
    """

    BINS = 24 * 256

    def __init__(self, counts: Counts | None = None, first: int = 0) -> None:
        super().__init__(counts)
        self.first = first  # the leading bits of the values in the first bin

    @property
    def edges(self) -> NDArray[np.float64]:
        bits = np.arange(self.first, self.first + self.BINS + 1, dtype=np.int32) << SHIFT
        bits[0] = 0
        return np.minimum(bits.view(np.float32), np.finfo(np.float32).max).astype(np.float64)

    def add(self, values: NDArray[np.float32], peak: float) -> None:
        self._slide(leading_bits(peak) - self.BINS + 1)
        count_logarithmic(values, self.first, self._counters)

    def merge(self, other: "LogHistogram") -> None:
        other = LogHistogram(other.counts, other.first)
        self._slide(other.first)
        other._slide(self.first)
        self._counters += other._counters

    def _slide(self, first: int) -> None:
        if first > self.first:
            counts, lost = self.counts, first - self.first + 1
            self._set(np.concatenate([[counts[:lost].sum()], counts[lost:]]))
            self.first = first


class DoublingHistogram(_Histogram):
    """2,048 equal bins up to the first batch's peak, which doubles until later batches fit."""

    BINS = 2048

    def __init__(self, counts: Counts | None = None, top: float = 0.0) -> None:
        super().__init__(counts)
        self.top = top

    def add(self, values: NDArray[np.float32], peak: float) -> None:
        self.top = self.top or peak  # zeros are in the first bin whatever the top will be
        while peak > self.top:
            self._set(self.counts.reshape(-1, 2).sum(axis=1))
            self.top *= 2
        count_linear(values, (self.top or 1.0) / self.BINS, self._counters)
