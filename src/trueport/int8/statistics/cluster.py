"""Statistics from a Ray cluster. The data is read here, so only this machine needs it."""

import math
import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from trueport.cluster.actors import MOST_LOSSES, ActorPool
from trueport.cluster.bundle import FileBundle
from trueport.errors import InputError
from trueport.int8.statistics.collector import Collector
from trueport.int8.statistics.summary import HistogramKind, Statistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.files import load_model, weight_files

_BYTES_UNDER_WAY = 512 << 20  # of samples, over all workers
_MOST_SAMPLES = 256  # in a shard


@dataclass(frozen=True)
class _Shard:
    start: int  # the number of its first batch
    batches: list[Batch]


class ClusterCollector:
    """Shards are merged in their order, so that the first sample with a fault is named."""

    def __init__(
        self,
        address: str,
        path: Path,
        table: TensorTable,
        kinds: Collection[HistogramKind],
        provider: str,
    ) -> None:
        self.statistics, self._constants = Statistics(), table.constant
        self._address, self._device = address, "cuda" if _needs_gpu(provider) else "cpu"
        bundle = FileBundle([path, *weight_files(table.model)])
        self._arguments = bundle, os.path.relpath(path), kinds, provider

    def run(self, dataset: Dataset, jobs: int | None) -> Generator[int]:
        """Yield the number of samples that are done, after each shard."""
        early: dict[int, tuple[_Shard, Statistics]] = {}
        merged = 0
        with ActorPool(self._address, self._device, jobs, _measurer, *self._arguments) as actors:
            samples = min(_MOST_SAMPLES, math.ceil((dataset.total or 1e9) / (2 * actors.size)))
            shards = _shards(dataset, samples, _BYTES_UNDER_WAY // actors.size)
            for shard, statistics, _ in actors.run(shards, actors.size):
                if statistics is None:
                    first = shard.batches[0].title
                    raise InputError(f"--ray: the shard from {first} lost {MOST_LOSSES} workers")
                # Ray lends its arrays read-only, and only while it is connected.
                early[shard.start] = shard, deepcopy(statistics)
                while merged in early:
                    shard, statistics = early.pop(merged)
                    self._merge(statistics, shard.start)
                    merged += len(shard.batches)
                    yield self.statistics.samples

    def _merge(self, more: Statistics, start: int) -> None:
        for tensor in more.tensors.values():
            for kind, seen in tensor.non_finite.items():
                tensor.non_finite[kind] = seen._replace(batch=start + seen.batch)
        known = self.statistics.tensors
        fresh = {name: more.tensors.pop(name) for name in [*more.tensors] if name not in known}
        self.statistics.merge(more, self._constants)
        known |= fresh


def _needs_gpu(provider: str) -> bool:
    return provider.lower().startswith(("cuda", "tensorrt", "rocm", "migraphx"))


def _shards(batches: Iterable[Batch], most_samples: int, most_bytes: int) -> Iterator[_Shard]:
    shard, samples, size = _Shard(0, []), 0, 0
    for batch in batches:
        shard.batches.append(batch)
        samples += len(batch.samples)
        size += sum(each.nbytes for each in batch.feeds.values())
        if samples >= most_samples or size >= most_bytes:
            yield shard
            shard, samples, size = _Shard(shard.start + len(shard.batches), []), 0, 0
    if shard.batches:
        yield shard


@contextmanager
def _measurer(
    bundle: FileBundle, model: str, kinds: Collection[HistogramKind], provider: str
) -> Iterator[Callable[[_Shard], Statistics]]:
    def measure(shard: _Shard) -> Statistics:
        collector.restart()
        for _ in collector.run(shard.batches, 1):
            pass
        return collector.statistics

    with bundle.opened():
        collector = Collector(TensorTable(load_model(Path(model))), kinds, provider)
        yield measure
