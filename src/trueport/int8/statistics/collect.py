"""One streaming pass over the data, on every core."""

import math
import threading
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from trueport.int8.statistics.derived import find_derivations
from trueport.int8.statistics.summary import HistogramKind, Statistics, TensorStatistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.messages import located
from trueport.onnx_graph.parallel import default_jobs
from trueport.onnx_graph.runner import Runner


class Collector:
    """Each thread takes a batch through the model, and counts each segment's tensors at once.

    Batches pass every segment's counting in their order. So one set of histograms serves all
    threads, and the result is the same for any number of them.
    """

    def __init__(self, table: TensorTable, kinds: Collection[HistogramKind], provider: str) -> None:
        self._catalogue, self._kinds = table, kinds
        # TensorRT's histogram has no signs, and its bins depend on each tensor's own first batch.
        self._derived = {} if "doubling" in kinds else find_derivations(table)
        self._signed = {each.source for each in self._derived.values() if each.halvings is None}
        self.statistics = Statistics()
        for name, weight in table.weights():  # before they move into the runner
            self._tensor(name).add(weight, samples=["the weights"])
        self._weights = dict(self.statistics.tensors)
        self._runner = Runner(table.model, table.measured - self._derived.keys(), provider)
        self._moved = threading.Condition()
        self.restart()

    def restart(self) -> None:
        self.statistics = Statistics(dict(self._weights))
        self._turns: dict[int, int] = {}  # for each segment, the batch that it waits for
        self._first_failure = math.inf

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[None]:
        """Yield after each batch. Closing the generator lets the running batches finish."""
        try:
            yield from self._run(batches, jobs)
        finally:
            tensors = self.statistics.tensors
            for name, derivation in self._derived.items():
                if derivation.source in tensors:
                    tensors[name] = derivation.apply(tensors[derivation.source])

    def _run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[None]:
        numbered = enumerate(batches)
        # The first batch goes alone: it shows how much memory a thread needs.
        for number, batch in islice(numbered, 1):
            self._measure(number, batch)
            yield
        jobs = jobs or default_jobs(self._runner.peak_bytes)
        running: deque[Future[None]] = deque()
        with ThreadPoolExecutor(jobs) as pool:
            for number, batch in numbered:
                running.append(pool.submit(self._measure, number, batch))
                if len(running) > jobs:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def _measure(self, number: int, batch: Batch) -> None:
        try:
            with located(batch.title):
                for segment, tensors in enumerate(self._runner.run(batch.feeds)):
                    with self._turn(segment, number):
                        while tensors:
                            self._count(*tensors.popitem(), number, batch)
        except BaseException:
            with self._moved:
                self._first_failure = min(self._first_failure, number)
                self._moved.notify_all()
            raise
        with self._moved:
            self.statistics.samples += len(batch.samples)

    @contextmanager
    def _turn(self, segment: int, number: int) -> Iterator[None]:
        with self._moved:
            while self._turns.get(segment, 0) != number:
                if self._first_failure < number:
                    raise CancelledError
                self._moved.wait()
        yield
        with self._moved:
            self._turns[segment] = number + 1
            self._moved.notify_all()

    def _count(self, name: str, tensor: NDArray[Any], number: int, batch: Batch) -> None:
        if tensor.dtype.kind != "f":
            if name in batch.feeds and tensor.size:
                self.statistics.add_integer_input(name, int(tensor.min()), int(tensor.max()))
        elif name not in self._catalogue.constant:
            self._tensor(name).add(batch.without_filling(tensor), number, batch.samples)
        elif number == 0:
            self._tensor(name).add(tensor, samples=["the weights"])

    def _tensor(self, name: str) -> TensorStatistics:
        if name not in self.statistics.tensors:
            self.statistics.tensors[name] = TensorStatistics.keeping(
                self._kinds, signed=name in self._signed
            )
        return self.statistics.tensors[name]
