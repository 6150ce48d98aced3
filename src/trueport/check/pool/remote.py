"""Workers on a Ray cluster."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Task
from trueport.check.pool.scheduler import Outcome, Scheduler, SecondTry
from trueport.check.pool.station import Order, station
from trueport.check.settings import Settings
from trueport.check.user_files import portable, search_path, user_files
from trueport.cluster.crew import MOST_LOSSES, Crew
from trueport.cluster.parcel import Parcel
from trueport.errors import InputError

_MAX_CODE = 1 << 30


@dataclass
class Cluster:
    crew: Crew
    jobs: int
    preloaded: tuple[str, ...] = ()

    def scheduler(self, settings: Settings, threads: int = 1) -> Scheduler:
        """A worker has one core, whatever `threads` says."""
        return _RemoteScheduler(self.crew, Order(portable(settings), preload=self.preloaded))

    def preload(self, libraries: tuple[str, ...]) -> None:
        self.preloaded = portable(Settings(load=libraries)).load


@contextmanager
def open_cluster(address: str, settings: Settings, jobs: int | None) -> Iterator[Cluster]:
    if settings.save_data or settings.load_data:
        raise InputError("--ray: saved data does not travel; save and load it on one machine")
    device, _, index = settings.backend.partition(":")
    if index.isdigit():
        raise InputError(f"--ray: the cluster gives each worker a device; write --backend {device}")
    files = user_files(settings)
    if sum(file.stat().st_size for file in files) > _MAX_CODE:
        raise InputError(f"--ray: your code is over {_MAX_CODE >> 30} GiB; install it on the nodes")
    parcel = Parcel(files)
    with Crew(address, device, jobs, station, parcel, search_path()) as crew:
        yield Cluster(crew, crew.size)


class _RemoteScheduler(Scheduler):
    def __init__(self, crew: Crew, blank: Order) -> None:
        self._crew, self._blank = crew, blank
        self._histories: dict[object, list[int]] = {}  # by worker

    def dismiss(self) -> None:
        self._crew.tell(replace(self._blank, is_fresh=True))

    def run(
        self, tasks: Iterable[Task], jobs: int, second_try: SecondTry | None = None
    ) -> Iterator[Outcome]:
        asked: dict[int, tuple[Task, Outcome | None]] = {}

        def order_for(task: Task, earlier: Outcome | None = None) -> Order:
            portable = replace(task, file=Path(os.path.relpath(task.file)))
            order = replace(self._blank, task=portable, is_fresh=bool(earlier))
            asked[id(order)] = task, earlier
            return order

        retries: deque[Order] = deque()
        for order, answer, worker in self._crew.run(map(order_for, tasks), jobs, retries):
            task, earlier = asked.pop(id(order))
            if not (answer and answer.history):
                self._histories[worker] = []
            history = self._histories.setdefault(worker, [])
            outcome = replace(answer or _lost(task), task=task, history=history, earlier=earlier)
            if second_try and (retry := second_try(outcome)):
                # Its process is suspect, whichever worker gets the second try.
                self._crew.tell(replace(self._blank, is_fresh=True), worker)
                retries.append(order_for(retry, outcome))
                continue
            yield outcome
            if not task.dry:
                history.append(task.case.id)


def _lost(task: Task) -> Outcome:
    message = f"the cluster lost its worker in each of {MOST_LOSSES} tries"
    if task.dry:
        raise InputError(f"--ray: {message} to load the kernel")
    crash = Observation.of("crash", message, OUTSIDE_THE_KERNEL)
    return Outcome(task, [], subject=task.case.name, observations=[crash])
