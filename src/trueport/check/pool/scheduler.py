"""Handing tasks to workers, wherever those are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from trueport.check.messages import Observation, Task, Yield


@dataclass
class Outcome:
    task: Task
    history: list[int]  # the ids of the cases that the worker ran before
    earlier: "Outcome | None" = None  # the outcome that this one is to confirm
    subject: str = ""
    observations: list[Observation] = field(default_factory=list)
    yields: list[Yield] = field(default_factory=list)
    skipped: bool = False
    probes: tuple[str, ...] = ()

    @property
    def errors(self) -> list[Observation]:
        return [each for each in self.observations if each.severity == "error"]


SecondTry = Callable[[Outcome], Task | None]


class Scheduler(ABC):
    @abstractmethod
    def run(
        self, tasks: Iterable[Task], jobs: int, second_try: SecondTry | None = None
    ) -> Iterator[Outcome]:
        """Outcomes as they come. A task from `second_try` runs in a worker that has run nothing."""

    @abstractmethod
    def dismiss(self) -> None:
        """Later tasks get fresh workers."""

    def run_alone(self, task: Task) -> Outcome:
        """In a worker that no faulty call has been through."""
        (outcome,) = self.run([task], 1)
        if outcome.errors:
            self.dismiss()
        return outcome
