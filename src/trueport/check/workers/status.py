"""A page of shared memory on which a worker notes what it is doing, and by when it should end.

A message for each step would wake the main process thousands of times a second.
"""

import mmap
import time

from trueport.check.messages import Stage

PAGE_SIZE = 512

_UNTIMED_LIMIT = 900  # seconds, for loading (which may compile) and for trueport's own work
_TEXT = slice(16, PAGE_SIZE)


class StatusPage:
    """Only the deadline may be read while the worker runs: it alone is written in one step."""

    def __init__(self, descriptor: int, timeout: float) -> None:
        self._memory = mmap.mmap(descriptor, PAGE_SIZE)
        self._seconds = memoryview(self._memory).cast("d")
        self._timeout = timeout

    def post(self, stage: Stage) -> None:
        limit = self._timeout if stage.is_timed else max(self._timeout, _UNTIMED_LIMIT)
        room = _TEXT.stop - _TEXT.start
        self._memory[_TEXT] = stage.doing.encode(errors="replace")[:room].ljust(room)
        self._seconds[1] = limit
        self._seconds[0] = time.monotonic() + limit

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._seconds[0]

    @property
    def limit(self) -> float:
        return self._seconds[1]

    @property
    def doing(self) -> str:
        return self._memory[_TEXT].decode(errors="ignore").rstrip()
