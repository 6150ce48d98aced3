"""Running batches on threads, as many at once as cores and memory allow."""

import ctypes
import gc
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_jobs(bytes_each: int) -> int:
    """One for each core, as far as their tensors fit in a quarter of the memory."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(cores(), memory // 4 // max(1, bytes_each)))


def release_memory() -> None:
    """Graphs are cycles, and glibc keeps what a thread has freed for that thread alone."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def in_order(tasks: Iterable[Callable[[], T]], jobs: int, queued: int = 0) -> Generator[T]:
    """The results of tasks that run on threads.

    Few are started ahead, so that Ctrl-C and errors take effect soon. Then one for each thread
    still finishes, and the `queued` ones after those are dropped.
    """
    with ThreadPoolExecutor(jobs) as pool:
        started = (pool.submit(copy_context().run, task) for task in tasks)  # numpy's errstate
        running = deque(islice(started, jobs + queued))
        try:
            while running:
                running.extend(islice(started, 1))
                yield running.popleft().result()
        finally:
            for future in islice(running, jobs, None):
                future.cancel()


def within_memory(
    tasks: Iterator[Callable[[], T]], jobs: int | None, bytes_each: Callable[[], int]
) -> Generator[T]:
    """The same, but the first task goes alone: it shows how much memory a thread needs."""
    for task in islice(tasks, 1):
        yield task()
    yield from in_order(tasks, jobs or default_jobs(bytes_each()))
