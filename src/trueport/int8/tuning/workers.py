"""Running tasks on threads, in order and with a count of those done."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


class Workers:
    def __init__(self, progress: Callable[[int, int], None] | None) -> None:
        self.jobs, self.total = 1, 0
        self._progress, self._done = progress, 0

    def run(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Few are started ahead, so that Ctrl-C and errors take effect soon."""
        with ThreadPoolExecutor(self.jobs) as pool:
            started = (pool.submit(copy_context().run, task) for task in tasks)  # numpy's errstate
            running = deque(islice(started, 2 * self.jobs))
            try:
                while running:
                    running.extend(islice(started, 1))
                    yield running.popleft().result()
                    self._done += 1
                    if self._progress:
                        self._progress(self._done, max(self._done, self.total))
            finally:
                pool.shutdown(cancel_futures=True)
