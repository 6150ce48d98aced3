"""The process that imports torch once and forks each worker, which then costs milliseconds.

It talks to the main process over a socket. A message that carries descriptors asks for a
worker to serve them, and is answered with the worker's id. Any other holds a worker's id, ends that
worker, and is answered with its exit code. When the socket closes, every worker is ended.
"""

import gc
import os
import signal
import socket
import struct
import subprocess
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Self

from trueport.errors import InputError

# Apple's frameworks, Metal among them, do not work in a process that was only forked.
START_METHOD = "exec" if sys.platform == "darwin" else "fork"

_NUMBER = struct.Struct("q")
_LAUNCH = f"from {__name__} import main; main()"
# Huge pages save five page faults in six. Without its caches of small blocks, malloc can join
# and reuse the large ones between them, and it poisons every block that it hands out.
_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
}


class ForkServer:
    """The main process's handle, as a context manager.

    No process outlives it, even if the main process is killed.
    """

    def __init__(self, sources: Sequence[str], libraries: Sequence[str] = ()) -> None:
        self._control, theirs = socket.socketpair()
        self._has_workers = False
        search_path = os.pathsep.join(filter(None, sys.path))
        words = START_METHOD, " ".join(sources), *libraries
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Puc", _LAUNCH, str(theirs.fileno()), *words],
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
        with suppress(ConnectionError):
            socket.send_fds(self._control, [_NUMBER.pack(number)], descriptors)
            if answer := self._control.recv(_NUMBER.size, socket.MSG_WAITALL):
                return int(_NUMBER.unpack(answer)[0])
        raise InputError("the process that imports torch has ended; see its message above")


def main() -> None:
    descriptor, start_method, sources, *libraries = sys.argv[1:]
    gc.disable()  # a fifth of torch's import is spent looking for garbage
    warnings.simplefilter("ignore")
    from trueport.check.workers import worker_process

    if start_method == "fork":
        worker_process.preload(sources.split(), tuple(libraries))
    gc.freeze()
    gc.enable()
    control = socket.socket(fileno=int(descriptor))
    workers: set[int] = set()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(control, _NUMBER.size, 2))[0]:
            message, descriptors, *_ = request
            if not descriptors:
                (pid,) = _NUMBER.unpack(message)
                workers.remove(pid)
                control.sendall(_NUMBER.pack(_end(pid)))
            elif pid := os.fork():
                for each in descriptors:
                    os.close(each)
                workers.add(pid)
                control.sendall(_NUMBER.pack(pid))
            else:
                try:
                    control.close()
                    os.setpgid(0, 0)  # so that whatever a kernel starts ends with it
                    if start_method == "exec":
                        words = "-Pum", worker_process.__name__, *map(str, descriptors)
                        os.execv(sys.executable, [sys.executable, *words])
                    worker_process.serve(*descriptors)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
    for pid in workers:
        _end(pid)
    os._exit(0)  # skips torch's slow teardown


def _end(pid: int) -> int:
    for kill in (os.killpg, os.kill):  # a new worker has no group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
