"""Two histograms of magnitudes: one that no order changes, and TensorRT's."""

import numpy as np
from numpy.typing import NDArray

from trueport.int8.statistics.kernels import LANES, SHIFT, count_linear, count_logarithmic, slide

Counts = NDArray[np.int64]


class _Histogram:
    BINS: int

    def __init__(self, counts: Counts | None = None, rows: int = 1) -> None:
        self._counters = np.zeros((rows, LANES - 1 + self.BINS), np.int64)
        if counts is not None:
            self._set(counts)

    @property
    def counts(self) -> Counts:
        counters = self._counters.sum(axis=0)
        return np.concatenate([[counters[:LANES].sum()], counters[LANES:]])

    def _set(self, counts: Counts) -> None:
        self._counters[:] = 0
        self._counters[0, LANES - 1 : LANES - 1 + len(counts)] = counts


class LogHistogram(_Histogram):
    """256 bins to an octave, for the 24 octaves that end at the largest magnitude.

    A bin is a float32's exponent and the first 8 bits of its mantissa, so its edges do not depend
    on the data, and counts merge exactly. The first bin reaches down to zero.
    """

    OCTAVE = 256
    BINS = 24 * OCTAVE

    def __init__(
        self, counts: Counts | None = None, first: int = 0, *, signed: bool = False
    ) -> None:
        """A signed one counts negative values apart, so that it can be rectified."""
        super().__init__(counts, rows=1 + signed)
        self.first = first  # the leading bits of the values in the first bin

    @property
    def edges(self) -> NDArray[np.float64]:
        bits = np.arange(self.first, self.first + self.BINS + 1, dtype=np.int32) << SHIFT
        bits[0] = 0
        return np.minimum(bits.view(np.float32), np.finfo(np.float32).max).astype(np.float64)

    def add(self, values: NDArray[np.float32]) -> tuple[float, float]:
        """Gives the lowest and the highest value, which cost no pass of their own here."""
        lowest, highest, self.first = count_logarithmic(values, self.first, self._counters)
        return lowest, highest

    def merge(self, other: "LogHistogram") -> None:
        other = LogHistogram(other.counts, other.first)
        self._slide(other.first)
        other._slide(self.first)
        self._set(self.counts + other.counts)

    def rectified(self) -> "LogHistogram":
        """What a ReLU of the values would have given."""
        positive, negative = self._counters
        result = LogHistogram(first=self.first)
        result._counters[0] = positive
        result._counters[0, 0] += negative.sum()
        return result

    def halved(self, times: int) -> "LogHistogram":
        result = LogHistogram(self.counts, self.first)
        result._slide(times * self.OCTAVE)
        result.first -= times * self.OCTAVE
        return result

    def _slide(self, first: int) -> None:
        if first > self.first:
            slide(self._counters, first - self.first)
            self.first = first


class DoublingHistogram(_Histogram):
    """2,048 equal bins up to the first batch's peak, which doubles until later batches fit."""

    BINS = 2048

    def __init__(self, counts: Counts | None = None, top: float = 0.0) -> None:
        super().__init__(counts)
        self.top = top

    @property
    def edges(self) -> NDArray[np.float64]:
        return np.linspace(0, self.top, self.BINS + 1)

    def add(self, values: NDArray[np.float32], peak: float) -> None:
        self.top = self.top or peak  # zeros are in the first bin whatever the top will be
        while peak > self.top:
            self._set(self.counts.reshape(-1, 2).sum(axis=1))
            self.top *= 2
        count_linear(values, (self.top or 1.0) / self.BINS, self._counters[0])
