"""Workers on this machine. A crash or a hang costs one task, and the worker is replaced."""

import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from multiprocessing.connection import wait
from pathlib import Path
from typing import Self

from trueport.check.messages import (
    OUTSIDE_THE_KERNEL,
    Done,
    Observation,
    Outcome,
    Refusal,
    Stage,
    Task,
)
from trueport.check.settings import Settings, require_torch
from trueport.check.workers.fork_server import ForkServer
from trueport.check.workers.pool import Pool
from trueport.check.workers.status import PAGE_SIZE, StatusPage
from trueport.errors import InputError

_PATIENCE = 0.2  # seconds between looks at the workers' deadlines


@contextmanager
def forked_pool(size: int, sources: Sequence[str]) -> Iterator[Pool]:
    """Workers inherit the modules of the `sources`."""
    require_torch()
    with ExitStack() as stack:
        yield _ForkedPool(size, sources, stack)


class _ForkedPool(Pool):
    def __init__(self, size: int, sources: Sequence[str], stack: ExitStack) -> None:
        super().__init__(size)
        self._sources, self._stack = sources, stack
        self.preload(())

    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        waiting, idle = iter(tasks), self._idle.setdefault(settings, [])
        busy: list[_Process] = []

        def fresh() -> _Process:
            taken = {each.rank for each in (*busy, *idle)}
            rank = next(each for each in count() if each not in taken)
            return _Process(self._server, settings, threads, rank)

        while True:
            while self._retries:
                busy.append(fresh().start(self._retries.popleft()))
            while len(busy) < jobs and (task := next(waiting, None)):
                busy.append((idle.pop() if idle else fresh()).start(task))
            if not busy:
                return
            wait([process.connection for process in busy], _PATIENCE)
            for process in [each for each in busy if each.advance()]:
                busy.remove(process)
                idle += [process] * process.is_alive
                yield process.outcome, (settings, process.rank)

    def dismiss(self, worker: Hashable = None) -> None:
        for settings, idle in self._idle.items():
            for process in [each for each in idle if worker in (None, (settings, each.rank))]:
                idle.remove(process)
                process.end()

    def preload(self, libraries: tuple[str, ...]) -> None:
        self._stack.close()
        self._server = self._stack.enter_context(ForkServer(self._sources, libraries))
        self._idle: dict[Settings, list[_Process]] = {}


class _Process:
    """The main process's handle on one worker. Its rank decides its device."""

    def __init__(self, server: ForkServer, settings: Settings, threads: int, rank: int) -> None:
        self._server, self.rank = server, rank
        with tempfile.TemporaryFile() as page:
            page.truncate(PAGE_SIZE)
            self._status = StatusPage(page.fileno(), settings.timeout)
            self._pid, self.connection = server.start_worker(page.fileno())
        self.connection.send((settings, threads, rank, Path.cwd()))
        self.is_alive = self._is_fresh = True

    def start(self, task: Task) -> Self:
        self.outcome, self._is_fresh = Outcome(task, task.name, is_first=self._is_fresh), False
        self._status.post(Stage("the start of the case", is_timed=False))
        with suppress(ConnectionError):  # its death shows at the next read
            self.connection.send(task)
        return self

    def advance(self) -> bool:
        """Take in what the worker has said. Returns whether its task is over."""
        status = self._status
        try:
            while self.connection.poll():
                if isinstance(message := self.connection.recv(), Refusal):
                    self.end()
                    raise InputError(message.message)
                self.outcome.add(message)
                if isinstance(message, Done):
                    if message.tainted:
                        self.end()
                    return True
        except (EOFError, OSError):
            return self._fail("crash", f"the process {self.end()} in {status.doing}")
        if not status.is_overdue:
            return False
        self.end()
        return self._fail("timeout", f"no answer after {status.limit:g} s in {status.doing}")

    def end(self) -> str:
        self.is_alive = False
        ending = self._server.end_worker(self._pid)
        self.connection.close()
        return ending

    def _fail(self, code: str, message: str) -> bool:
        if self.outcome.task.dry:
            raise InputError(message)
        cause = "process" if self._status.doing.startswith("the kernel") else OUTSIDE_THE_KERNEL
        self.outcome.add(Observation.of(code, message, cause))
        return True
