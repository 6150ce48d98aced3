"""The steps of one calibration."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import get_args

from trueport.errors import InputError
from trueport.int8 import formats, profiles
from trueport.int8.choice import choose_ranges, excluded_names
from trueport.int8.codes.calibrate import CODES
from trueport.int8.methods.base import Method
from trueport.int8.statistics import checks, store
from trueport.int8.statistics.cluster import ClusterCollector
from trueport.int8.statistics.collect import Collector
from trueport.int8.statistics.summary import HistogramKind, Statistics
from trueport.int8.statistics.tensors import CacheTensor, TensorTable
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.diagnostics import Diagnostic, build_report
from trueport.onnx_graph.files import fingerprint, load_model
from trueport.onnx_graph.messages import counted
from trueport.report import Report
from trueport.report.model import Status
from trueport.report.pictures import Profile


class Calibrator:
    """Gathers statistics from files and data, then writes what follows from them."""

    def __init__(self, path: Path, method: Method, exclude: Sequence[str]) -> None:
        self.model, self.method = load_model(path), method
        self._path, self._catalogue = path, TensorTable(self.model)
        self._excluded = excluded_names(self._catalogue, exclude)
        self._statistics = Statistics()
        self._diagnostics: list[Diagnostic] = []
        self._unreadable: list[str] = []
        self._profile: Profile | None = None

    def load(self, shards: Sequence[Path]) -> None:
        if len({path.resolve() for path in shards}) < len(shards):
            raise InputError("--statistics: a file is named twice, so it would count twice")
        for path in shards:
            self._merge(store.load(path, self._fingerprint), path)

    def measure(
        self,
        dataset: Dataset,
        provider: str,
        jobs: int | None,
        ray: str | None,
        keep_all: bool,
        progress: Callable[[int, int], None],
    ) -> None:
        """With `keep_all`, collect what any method needs."""
        kinds = [k for k in get_args(HistogramKind) if keep_all or k == self.method.histogram]
        collector = (
            ClusterCollector(ray, self._path, self._catalogue, kinds, provider)
            if ray
            else Collector(self._catalogue, kinds, provider)
        )
        fresh = collector.statistics
        fresh.preprocessing = dataset.preprocessing
        with closing(collector.run(dataset, jobs)) as steps:
            for _ in steps:
                progress(fresh.samples, max(fresh.samples, dataset.total or 0))
                if self._has_fault(fresh):
                    break
        self._merge(fresh, "the data")
        self._diagnostics += dataset.diagnostics()
        self._unreadable = list(dataset.unreadable)

    def has_failed(self) -> bool:
        return self._has_fault(self._statistics)

    def save(self, path: Path) -> None:
        statistics = self._statistics
        store.save(statistics, self._fingerprint, path)
        message = f"the statistics of {counted(len(statistics.tensors), 'tensor')}"
        self._diagnostics.append(CODES.one("written", path, message))

    def write(self, path: Path, to: str, header: str | None, method_name: str) -> None:
        statistics, tensors = self._statistics, self._included(self._statistics)
        if self.method.like_tensorrt and not all(t.doubling for t in statistics.tensors.values()):
            raise self.unmergeable()
        ranges = choose_ranges(self._catalogue, tensors, statistics, self.method)
        if not ranges.amax:
            raise InputError(f"{self._path}: no float tensor is left to write a range for")
        ranges.header = header
        formats.write(ranges, path, to)
        self._profile = profiles.of_calibration(tensors, statistics, ranges.amax)
        self._diagnostics += checks.of_ranges(tensors, statistics, ranges)
        self._diagnostics.append(formats.written(ranges, path, to, f"by {method_name}"))

    def report(self) -> Report:
        table, statistics = self._catalogue, self._statistics
        odd = checks.non_finite(table, self._included(statistics), statistics)
        statuses: dict[str, Status] = {}
        for tensor in self._floats(statistics):
            is_left_out = (
                tensor.name in self._excluded or statistics.tensors[tensor.measured].is_empty
            )
            statuses[tensor.name] = "skipped" if is_left_out else "passed"
        for cause, names in odd:
            statuses |= dict.fromkeys(names, "failed" if cause.severity == "error" else "skipped")
        excluded = [name for name in statuses if name in self._excluded]
        diagnostics = [
            *odd,
            *checks.of_inputs(table, statistics),
            *checks.of_containers(table),
            *CODES.listing("excluded", excluded, "left out as asked:"),
            *self._diagnostics,
        ]
        statuses |= dict.fromkeys(self._unreadable, "skipped")
        return build_report(self._path, statuses, diagnostics, self._profile)

    @staticmethod
    def unmergeable() -> InputError:
        return InputError(
            "--method tensorrt depends on the order of the batches, so it cannot use merged "
            "statistics: give all the data in one local run, or use --method entropy"
        )

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._path, self.model)

    def _merge(self, more: Statistics, origin: object) -> None:
        known = self._statistics
        if not known.samples:
            self._statistics = more
        elif known.tensors.keys() != more.tensors.keys():
            raise InputError(f"{origin}: has other tensors than the other statistics")
        elif len({known.preprocessing, more.preprocessing} - {None}) > 1:
            raise InputError(
                f"{origin}: preprocessed as {more.preprocessing}, "
                f"but the other statistics as {known.preprocessing}"
            )
        else:
            known.merge(more, self._catalogue.constant)

    def _floats(self, statistics: Statistics) -> list[CacheTensor]:
        return [t for t in self._catalogue.tensors.values() if t.measured in statistics.tensors]

    def _included(self, statistics: Statistics) -> list[CacheTensor]:
        return [tensor for tensor in self._floats(statistics) if tensor.name not in self._excluded]

    def _has_fault(self, statistics: Statistics) -> bool:
        if not any(tensor.non_finite for tensor in statistics.tensors.values()):
            return False
        diagnostics = checks.non_finite(self._catalogue, self._included(statistics), statistics)
        return any(cause.severity == "error" for cause, _ in diagnostics)
