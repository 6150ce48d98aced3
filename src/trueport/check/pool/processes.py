"""The main process's handle on the nursery and its workers."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Self

from trueport.check.pool import nursery
from trueport.errors import InputError

# Apple's frameworks, Metal among them, do not work in a process that was only forked.
START_METHOD = "exec" if sys.platform == "darwin" else "fork"

_LAUNCH = f"from {nursery.__name__} import main; main()"
# Huge pages save five page faults in six. Without its caches of small blocks, malloc can join
# and reuse the large ones between them, and it poisons every block that it hands out.
_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
}


class Nursery:
    """A context manager. No process outlives it, even if the main process is killed."""

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._control, theirs = socket.socketpair()
        self._has_workers = False
        search_path = os.pathsep.join(filter(None, sys.path))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Puc", _LAUNCH, str(theirs.fileno()), START_METHOD, *preload],
                pass_fds=[theirs.fileno()],
                env=_MALLOC | os.environ | {"PYTHONPATH": search_path},
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a kernel prints must not mix with a report
                start_new_session=True,  # Ctrl-C is for the main process alone
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._control.close()
        if not self._has_workers:  # it may still be importing torch
            self._process.kill()
        self._process.wait()

    def start_worker(self, board: int) -> tuple[int, Connection]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            pid = self._ask(0, [theirs.fileno(), board])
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
        with suppress(ConnectionError):
            socket.send_fds(self._control, [nursery.NUMBER.pack(number)], descriptors)
            if answer := self._control.recv(nursery.NUMBER.size, socket.MSG_WAITALL):
                return int(nursery.NUMBER.unpack(answer)[0])
        raise InputError("the process that imports torch has ended; see its message above")
