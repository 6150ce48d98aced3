"""One streaming pass over the data, on every core."""

import os
import threading
from collections import deque
from collections.abc import Collection, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from trueport.int8.data.batches import Batch
from trueport.int8.graph.runner import Runner
from trueport.int8.graph.tensors import Catalogue
from trueport.int8.statistics.model import HistogramKind, Statistics, TensorStatistics
from trueport.int8.wording import located


class Collector:
    """Each thread takes a batch through the model, and counts each segment's tensors at once.

    Batches pass every segment's counting in their order. So one set of histograms serves all
    threads, and the result is the same for any number of them.
    """

    def __init__(
        self, catalogue: Catalogue, runner: Runner, kinds: Collection[HistogramKind]
    ) -> None:
        self.statistics = Statistics()
        self._catalogue, self._runner, self._kinds = catalogue, runner, kinds
        self._turns: dict[int, int] = {}  # for each segment, the batch that it waits for
        self._moved = threading.Condition()
        self._stopped = False

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[None]:
        """Yield after each batch. Closing the generator stops the threads."""
        for name, weight in self._catalogue.weights():
            self._tensor(name).add(weight, samples=["the weights"])
        numbered = enumerate(batches)
        first = next(numbered, None)
        if first is None:
            return
        # The first batch goes alone: it shows how much memory a thread needs.
        self.statistics.samples += self._measure(*first)
        yield
        jobs = jobs or _default_jobs(self._runner.peak_bytes)
        running: deque[Future[int]] = deque()
        with ThreadPoolExecutor(jobs) as pool:
            try:
                for number, batch in numbered:
                    running.append(pool.submit(self._measure, number, batch))
                    if len(running) > jobs:
                        self.statistics.samples += running.popleft().result()
                        yield
                while running:
                    self.statistics.samples += running.popleft().result()
                    yield
            finally:
                with self._moved:
                    self._stopped = True
                    self._moved.notify_all()

    def _measure(self, number: int, batch: Batch) -> int:
        with located(batch.title):
            for segment, tensors in enumerate(self._runner.run(batch.feeds)):
                with self._moved:
                    while self._turns.get(segment, 0) != number and not self._stopped:
                        self._moved.wait()
                if self._stopped:
                    raise CancelledError
                while tensors:
                    self._count(*tensors.popitem(), number, batch)
                with self._moved:
                    self._turns[segment] = number + 1
                    self._moved.notify_all()
        return len(batch.samples)

    def _count(self, name: str, tensor: NDArray[Any], number: int, batch: Batch) -> None:
        if name in self._catalogue.constant:
            if number == 0:
                self._tensor(name).add(tensor, samples=["the weights"])
        elif tensor.dtype.kind == "f":
            self._tensor(name).add(batch.without_filling(tensor), number, batch.samples)
        elif tensor.size:
            self.statistics.add_integer_input(name, int(tensor.min()), int(tensor.max()))

    def _tensor(self, name: str) -> TensorStatistics:
        if name not in self.statistics.tensors:
            self.statistics.tensors[name] = TensorStatistics.keeping(self._kinds)
        return self.statistics.tensors[name]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _default_jobs(bytes_each: int) -> int:
    """One for each core, as far as their tensors fit in a quarter of the memory."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(cores(), memory // 4 // max(1, bytes_each)))
