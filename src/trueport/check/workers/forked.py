"""Workers on this machine. A crash or a hang costs one task, and the worker is replaced."""

import copy
import mmap
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection, wait
from pathlib import Path

from typing_extensions import Self

from trueport.check.messages import (
    OUTSIDE_THE_KERNEL,
    Collapse,
    Done,
    Loaded,
    Observation,
    Outcome,
    Refusal,
    Stage,
    Task,
)
from trueport.check.settings import Settings, require_torch
from trueport.check.workers.pool import Pool
from trueport.errors import InputError

# Apple's frameworks, Metal among them, do not work in a process that was only forked.
START_METHOD = "exec" if sys.platform == "darwin" else "fork"
NUMBER = struct.Struct("q")  # the one message between the main process and the fork server
PAGE_SIZE = 512

_UNTIMED_LIMIT = 900  # seconds, for loading (which may compile) and for trueport's own work
_TEXT = slice(16, PAGE_SIZE)
# A fifth of torch's import would be spent looking for garbage.
# The working folder must not shadow modules. Python 3.10 has no -P to say so.
SAFE_PATH = "import sys; sys.path[:] = filter(None, sys.path)"
_LAUNCH = f"""
{SAFE_PATH}
import gc, warnings
gc.disable()
warnings.simplefilter("ignore")
from {__package__}.fork_server import main
main()
"""
# Huge pages save five page faults in six. Without its caches of small blocks, malloc can join
# and reuse the large ones between them, and it poisons every block that it hands out.
_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
}
_PATIENCE = 0.2  # seconds between looks at the workers' deadlines
_LEAST_GROWTH = 512 << 20  # bytes that a call may always take, as its imports do


@contextmanager
def forked_pool(size: int, sources: Sequence[str]) -> Iterator[Pool]:
    """Workers inherit the modules of the `sources`."""
    require_torch()
    with ExitStack() as stack:
        yield ForkedPool(size, lambda libraries: ForkServer(sources, libraries), stack)


class ForkedPool(Pool):
    def __init__(
        self, size: int, start_server: Callable[[tuple[str, ...]], "Server"], stack: ExitStack
    ) -> None:
        super().__init__(size)
        self._start_server, self._stack, self._first_rank = start_server, stack, 0
        self.preload(())

    def parts(self) -> list[Pool]:
        self.dismiss()
        parts = [copy.copy(self) for _ in range(self.size)]
        for rank, part in enumerate(parts):
            Pool.__init__(part, 1)
            part._idle, part._first_rank = {}, rank
        return [*parts]

    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        waiting, idle = iter(tasks), self._idle.setdefault(settings, [])
        busy: list[_Process] = []

        def fresh() -> _Process:
            taken = {each.rank for each in (*busy, *idle)}
            rank = next(each for each in count(self._first_rank) if each not in taken)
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
        self._server = self._stack.enter_context(self._start_server(libraries))
        self._idle: dict[Settings, list[_Process]] = {}


class _Process:
    """The main process's handle on one worker. Its rank decides its device."""

    def __init__(self, server: "Server", settings: Settings, threads: int, rank: int) -> None:
        self._server, self.rank = server, rank
        with tempfile.TemporaryFile() as page:
            page.truncate(PAGE_SIZE)
            self._status = StatusPage(page.fileno(), settings.timeout)
            self._pid, self.connection = server.start_worker(page.fileno())
        self.connection.send((settings, threads, rank, Path.cwd()))
        self.is_alive = self._is_fresh = True
        self._loaded: frozenset[str] = frozenset()
        self._most_growth = max(settings.max_memory, _LEAST_GROWTH)
        self._looked, self._call = time.monotonic(), (0.0, 0)  # a call's deadline, and its memory

    def start(self, task: Task) -> Self:
        self.outcome, self._is_fresh = Outcome(task, task.name, is_first=self._is_fresh), False
        self.outcome.loaded = self._loaded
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
                if isinstance(message, Collapse):
                    self.end()
                    return self._crash(f"was ended by {message.error}")
                if isinstance(message, Loaded):
                    self.outcome.loaded = self._loaded = self._loaded | message.files
                    continue
                self.outcome.add(message)
                if isinstance(message, Done):
                    if message.tainted:
                        self.end()
                    return True
        except (EOFError, OSError):
            return self._crash(self.end())
        if ending := self._look():
            return self._crash(ending)
        if not status.is_overdue:
            return False
        message, doing = f"no answer after {status.limit:g} s in {status.doing}", status.doing
        # As Ctrl-C would, so that a build lets go of its lock. Or every later one would hang.
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGINT)
        time.sleep(_PATIENCE)
        self.end()
        return self._fail("timeout", message, doing)

    def end(self) -> str:
        self.is_alive = False
        ending = self._server.end_worker(self._pid)
        self.connection.close()
        return ending

    def _look(self) -> str | None:
        """How the worker has ended, if it has eaten memory or a child keeps its socket open."""
        if time.monotonic() < self._looked + _PATIENCE:
            return None
        self._looked, memory = time.monotonic(), _memory_of(self._pid)
        if memory is None or self.connection.poll():
            return None
        if not memory:
            return self.end()
        if self._call[0] != self._status.deadline:
            self._call = self._status.deadline, memory
        if memory - self._call[1] <= self._most_growth or not _is_kernels(self._status.doing):
            return None
        self.end()
        return f"was stopped for taking over {self._most_growth >> 20:,} MiB (--max-memory)"

    def _crash(self, ending: str) -> bool:
        doing = self._status.doing
        return self._fail("crash", f"the process {ending} in {doing}", doing)

    def _fail(self, code: str, message: str, doing: str) -> bool:
        if self.outcome.task.dry:
            raise InputError(message)
        cause = "process" if _is_kernels(doing) else OUTSIDE_THE_KERNEL
        self.outcome.add(Observation.of(code, message, cause))
        return True


def _is_kernels(doing: str) -> bool:
    return doing.startswith("the kernel")


def _memory_of(pid: int) -> int | None:
    """Resident bytes, which are none once it has died. None where there is no /proc."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
    return None


class Server(ABC):
    """The main process's handle on the process that forks workers, as a context manager.

    No process outlives it, even if the main process is killed.
    """

    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        self._has_workers, self._lock = False, threading.Lock()
        with theirs:
            self.launch(theirs)

    @abstractmethod
    def launch(self, control: socket.socket) -> None:
        """Start the process, which is to serve this socket."""

    @abstractmethod
    def wait(self) -> None:
        """For its end, once the socket is closed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        # Closing alone would leave it open in any process that has been forked since.
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        self.wait()

    def start_worker(self, page: int) -> tuple[int, Connection]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            pid = self._ask(0, [theirs.fileno(), page])
            self._has_workers = True
            return pid, Connection(ours.detach())

    def end_worker(self, pid: int) -> str:
        """Ends the worker if it still runs, and says how it ended."""
        code = self._ask(pid, [])
        if code >= 0:
            return f"exited with status {code}"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return f"was killed by signal {-code}"

    def _ask(self, number: int, descriptors: list[int]) -> int:
        with self._lock, suppress(ConnectionError):
            socket.send_fds(self._control, [NUMBER.pack(number)], descriptors)
            if answer := self._control.recv(NUMBER.size, socket.MSG_WAITALL):
                return int(NUMBER.unpack(answer)[0])
        raise InputError("the process that imports torch has ended; see its message above")


class ForkServer(Server):
    """A new process, which imports torch, the modules of the `sources`, and the `libraries`."""

    def __init__(self, sources: Sequence[str], libraries: Sequence[str] = ()) -> None:
        self._words = START_METHOD, " ".join(sources), *libraries
        super().__init__()

    def launch(self, control: socket.socket) -> None:
        search_path = os.pathsep.join(filter(None, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-uc", _LAUNCH, str(control.fileno()), *self._words],
            pass_fds=[control.fileno()],
            env=_MALLOC | os.environ | {"PYTHONPATH": search_path},
            stdin=subprocess.DEVNULL,
            stdout=2,  # what a kernel prints must not mix with a report
            start_new_session=True,  # Ctrl-C is for the main process alone
        )

    def wait(self) -> None:
        if not self._has_workers:  # it may still be importing torch
            self._process.kill()
        self._process.wait()


class StatusPage:
    """Shared memory on which a worker notes what it is doing, and by when it should end.

    A message for each step would wake the main process thousands of times a second. Only the
    deadline may be read while the worker runs: it alone is written in one step.
    """

    def __init__(self, descriptor: int, timeout: float) -> None:
        self._memory = mmap.mmap(descriptor, PAGE_SIZE)
        self._seconds = memoryview(self._memory).cast("d")
        self._timeout = timeout

    def post(self, stage: Stage) -> None:
        timed = min(self._timeout * stage.patience, stage.seconds)
        limit = timed if stage.is_timed else max(self._timeout, _UNTIMED_LIMIT)
        room = _TEXT.stop - _TEXT.start
        self._memory[_TEXT] = stage.doing.encode(errors="replace")[:room].ljust(room)
        self._seconds[1] = limit
        self._seconds[0] = time.monotonic() + limit

    @property
    def deadline(self) -> float:
        return self._seconds[0]

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self.deadline

    @property
    def limit(self) -> float:
        return self._seconds[1]

    @property
    def doing(self) -> str:
        return self._memory[_TEXT].decode(errors="ignore").rstrip()
