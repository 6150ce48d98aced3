"""What a cache's ranges do to the tensors that real data gives."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from trueport.int8.audits.cache import Cache
from trueport.int8.methods import mse
from trueport.int8.methods.mse import noise
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.int8.statistics.collect import Collector
from trueport.int8.statistics.summary import Statistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.data.dataset import Dataset


class Measured(NamedTuple):
    peak: float
    clipped_share: float
    decibels: float  # signal to noise
    is_clipped: bool  # whether clipping makes more of the noise than rounding
    best_range: float
    best_decibels: float


def collect(
    table: TensorTable,
    dataset: Dataset,
    provider: str,
    jobs: int | None,
    progress: Callable[[int, int], None] | None,
) -> Statistics:
    collector = Collector(table, ["logarithmic"], provider)
    statistics = collector.statistics
    statistics.preprocessing = dataset.preprocessing
    with closing(collector.run(dataset, jobs)) as steps:
        for _ in steps:
            if progress:
                progress(statistics.samples, max(statistics.samples, dataset.total or 0))
    return statistics


def measure(cache: Cache, table: TensorTable, statistics: Statistics) -> dict[str, Measured]:
    """For each activation that is no mask, and had finite values that were not all 0."""
    measured = {}
    for name, tensor in table.tensors.items():
        entry, seen = cache.entries.get(name), statistics.tensors.get(tensor.measured)
        if not entry or tensor.is_constant or entry.amax > ABSURD_ABOVE:
            continue
        if seen and seen.peak and not seen.non_finite:
            best = mse.METHOD.choose(seen)
            errors = noise(seen, np.array([entry.amax, best]))
            total = np.maximum(errors.rounding + errors.clipping, errors.signal * 1e-12)
            decibels = 10 * np.log10(errors.signal / total)
            is_clipped = bool(errors.clipping[0] > errors.rounding[0])
            share = float(errors.clipped_share[0])
            measured[name] = Measured(seen.peak, share, decibels[0], is_clipped, best, decibels[1])
    return measured
