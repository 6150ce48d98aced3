"""The statistics of one tensor, and of a model."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError
from trueport.int8.ranges import STEPS
from trueport.int8.statistics.histograms import DoublingHistogram, LogHistogram
from trueport.int8.statistics.kernels import extremes
from trueport.report.pictures import Histogram, TensorProfile

HistogramKind = Literal["logarithmic", "doubling"]
NonFinite = Literal["NaN", "infinity"]

_PICTURE_BINS = 64


class Occurrence(NamedTuple):
    """Where a value that is not finite first showed."""

    batch: int
    sample: str


@dataclass
class TensorStatistics:
    """The ends cover the batches in which it was finite. Unless all were, it gets no range."""

    lowest: float = math.inf
    highest: float = -math.inf
    logarithmic: LogHistogram | None = None
    doubling: DoublingHistogram | None = None
    non_finite: dict[NonFinite, Occurrence] = field(default_factory=dict)

    @classmethod
    def keeping(
        cls, kinds: Collection[HistogramKind], *, signed: bool = False
    ) -> "TensorStatistics":
        return cls(
            logarithmic=LogHistogram(signed=signed) if "logarithmic" in kinds else None,
            doubling=DoublingHistogram() if "doubling" in kinds else None,
        )

    @property
    def is_empty(self) -> bool:
        return self.lowest > self.highest

    @property
    def is_usable(self) -> bool:
        return not self.is_empty and not self.non_finite

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(0.0, -self.lowest, self.highest)

    def add(self, tensor: NDArray[Any], batch: int = 0, samples: Sequence[str] = ("",)) -> None:
        """Count a batch. `samples` names its rows, for the case that one is not finite."""
        if not tensor.size:
            return
        values = _flat_float32(tensor)
        lowest, highest = self.logarithmic.add(values) if self.logarithmic else extremes(values)
        if not math.isfinite(highest - lowest):
            self._trace(values.reshape(tensor.shape), batch, samples)
            return
        self.lowest, self.highest = min(self.lowest, lowest), max(self.highest, highest)
        if self.doubling:
            self.doubling.add(values, max(abs(lowest), abs(highest)))

    def merge(self, other: "TensorStatistics") -> None:
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        if self.logarithmic and other.logarithmic:
            self.logarithmic.merge(other.logarithmic)
        self.doubling = None  # it depends on the order of the batches
        self.non_finite = other.non_finite | self.non_finite

    def pictured(self, tensor: TensorProfile) -> TensorProfile:
        """The tensor's entry for a page, with the peak and a coarse histogram."""
        if not self.is_usable:
            return tensor
        histogram = self.logarithmic or self.doubling
        if not histogram or not self.peak or not histogram.counts.any():
            return replace(tensor, peak=self.peak)
        counts, edges, amax = histogram.counts, histogram.edges, tensor.range or 0
        middles = np.minimum((edges[:-1] + edges[1:]) / 2, self.peak)
        bins = np.minimum((middles / self.peak * _PICTURE_BINS).astype(np.intp), _PICTURE_BINS - 1)
        # Within half a step of the range, a value rounds to the last code anyway.
        clipped = counts[middles > amax + amax / STEPS / 2].sum() / counts.sum()
        coarse = np.bincount(bins, counts, _PICTURE_BINS).astype(np.int64)
        picture = Histogram(counts=tuple(coarse.tolist()), clipped=float(f"{clipped:.3g}"))
        return replace(tensor, peak=self.peak, histogram=picture)

    def _trace(self, tensor: NDArray[np.float32], batch: int, samples: Sequence[str]) -> None:
        tests: dict[NonFinite, np.ufunc] = {"NaN": np.isnan, "infinity": np.isinf}
        for kind, test in tests.items():
            if kind in self.non_finite or not (found := test(tensor)).any():
                continue
            if len(samples) == 1:
                sample = samples[0]
            elif tensor.shape[:1] == (len(samples),):
                sample = samples[found.argmax() // found[0].size]
            else:
                sample = f"the batch from {samples[0]} to {samples[-1]}"
            self.non_finite[kind] = Occurrence(batch, sample)


@dataclass
class Statistics:
    """Every float tensor that was measured, and the inputs of any numeric type."""

    tensors: dict[str, TensorStatistics] = field(default_factory=dict)
    integer_inputs: dict[str, tuple[int, int]] = field(default_factory=dict)
    samples: int = 0
    preprocessing: str | None = None

    def add_integer_input(self, name: str, lowest: int, highest: int) -> None:
        known = self.integer_inputs.get(name, (lowest, highest))
        self.integer_inputs[name] = min(known[0], lowest), max(known[1], highest)

    def joined(self, other: "Statistics", constants: Collection[str]) -> "Statistics":
        """A merge with those of another run, which must have measured the same thing."""
        if not self.samples:
            return other
        if self.tensors.keys() != other.tensors.keys():
            raise InputError("has other tensors than the other statistics")
        if len({self.preprocessing, other.preprocessing} - {None}) > 1:
            raise InputError(
                f"preprocessed as {other.preprocessing}, "
                f"but the other statistics as {self.preprocessing}"
            )
        self.merge(other, constants)
        return self

    def merge(self, other: "Statistics", constants: Collection[str] = ()) -> None:
        """Both have counted the `constants`, which are to count once."""
        for name, tensor in other.tensors.items():
            if name not in constants:
                self.tensors[name].merge(tensor)
        for name, ends in other.integer_inputs.items():
            self.add_integer_input(name, *ends)
        self.samples += other.samples
        self.preprocessing = self.preprocessing or other.preprocessing


def _flat_float32(tensor: NDArray[Any]) -> NDArray[np.float32]:
    if tensor.dtype != np.float32:
        with np.errstate(over="ignore"):
            tensor = tensor.astype(np.float32)
    values = tensor.ravel().view()
    values.flags.writeable = False  # numba would compile once more for writable arrays
    return values
