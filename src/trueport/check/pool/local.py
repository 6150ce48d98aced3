"""Workers on this machine. A crash or a hang costs one task, and the worker is replaced."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from multiprocessing.connection import wait

from trueport.check.messages import (
    OUTSIDE_THE_KERNEL,
    Done,
    Observation,
    Refusal,
    Stage,
    Subject,
    Task,
)
from trueport.check.pool import board
from trueport.check.pool.processes import Nursery
from trueport.check.pool.scheduler import Outcome, Scheduler, SecondTry
from trueport.check.settings import Settings
from trueport.errors import InputError

_PATIENCE = 0.2  # seconds between looks at the workers' deadlines


class _Worker:
    def __init__(self, nursery: Nursery, settings: Settings, threads: int, seat: int) -> None:
        self.nursery, self.seat = nursery, seat
        with tempfile.TemporaryFile() as page:
            page.truncate(board.SIZE)
            self.board = board.Board(page.fileno(), settings.timeout)
            self.pid, self.connection = nursery.start_worker(page.fileno())
        self.connection.send((settings, threads, seat))
        self.history: list[int] = []
        self.is_alive = True

    def start(self, task: Task, earlier: Outcome | None = None) -> None:
        self.outcome = Outcome(task, self.history, earlier)
        self.board.post(Stage("the start of the case", is_timed=False))
        with suppress(ConnectionError):  # its death shows at the next read
            self.connection.send(task)

    def advance(self) -> bool:
        """Take in what the worker has said. Returns whether its task is over."""
        try:
            while self.connection.poll():
                match self.connection.recv():
                    case Subject(name):
                        self.outcome.subject = name
                    case Observation() as observation:
                        self.outcome.observations.append(observation)
                    case Refusal(message):
                        self.end()
                        raise InputError(message)
                    case Done(skipped, tainted, probes):
                        self.outcome.skipped, self.outcome.probes = skipped, probes
                        if tainted:
                            self.end()
                        return True
                    case other:
                        self.outcome.yields.append(other)
        except (EOFError, OSError):
            return self._fail("crash", f"the process {self.end()} in {self.board.doing}")
        if not self.board.is_overdue:
            return False
        self.end()
        return self._fail(
            "timeout", f"no answer after {self.board.limit:g} s in {self.board.doing}"
        )

    def end(self) -> str:
        self.is_alive = False
        ending = self.nursery.end_worker(self.pid)
        self.connection.close()
        return ending

    def _fail(self, code: str, message: str) -> bool:
        if self.outcome.task.dry:
            raise InputError(message)
        self.outcome.subject = self.outcome.subject or self.outcome.task.case.name
        cause = "process" if self.board.doing.startswith("the kernel") else OUTSIDE_THE_KERNEL
        self.outcome.observations.append(Observation.of(code, message, cause))
        return True


class LocalScheduler(Scheduler):
    def __init__(self, nursery: Nursery, settings: Settings, threads: int) -> None:
        self._nursery, self._settings, self._threads = nursery, settings, threads
        self._idle: list[_Worker] = []

    def dismiss(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def run(
        self,
        tasks: Iterable[Task],
        jobs: int,
        second_try: SecondTry | None = None,
    ) -> Iterator[Outcome]:
        waiting = iter(tasks)
        busy: list[_Worker] = []
        while True:
            while len(busy) < jobs and (task := next(waiting, None)):
                busy.append(self._idle.pop() if self._idle else self._hire(busy))
                busy[-1].start(task)
            if not busy:
                return
            wait([worker.connection for worker in busy], _PATIENCE)
            for worker in [each for each in busy if each.advance()]:
                busy.remove(worker)
                outcome = worker.outcome
                if second_try and (retry := second_try(outcome)):
                    if worker.is_alive:
                        worker.end()
                    busy.append(self._hire(busy))
                    busy[-1].start(retry, outcome)
                    continue
                yield outcome
                if worker.is_alive:
                    if not outcome.task.dry:
                        worker.history.append(outcome.task.case.id)
                    self._idle.append(worker)

    def _hire(self, busy: list[_Worker]) -> _Worker:
        """A new worker takes the first free seat, which decides its device."""
        taken = {worker.seat for worker in (*busy, *self._idle) if worker.is_alive}
        seat = next(each for each in count() if each not in taken)
        return _Worker(self._nursery, self._settings, self._threads, seat)
