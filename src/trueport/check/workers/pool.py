"""What the runner asks of its workers, wherever those are."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable, Iterator

from trueport.check.messages import Outcome, Task
from trueport.check.settings import Settings


class Pool(ABC):
    def __init__(self, size: int) -> None:
        self.size = size  # the workers that should run at once
        self._retries: deque[Task] = deque()

    @abstractmethod
    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        """Outcomes as they come, each with the worker that it came from."""

    @abstractmethod
    def dismiss(self, worker: Hashable = None) -> None:
        """End the process of one idle worker, or of all. Later tasks get fresh ones."""

    def parts(self) -> "list[Pool]":
        """Pools of one worker each, for threads whose tasks must not meet in one process."""
        return [self]

    def retry(self, task: Task) -> None:
        """During `run`: take this task next, in a process that has run nothing."""
        self._retries.append(task)

    def preload(self, libraries: tuple[str, ...]) -> None:
        """End all workers. Later ones may inherit these libraries, and so start faster."""
        self.dismiss()
