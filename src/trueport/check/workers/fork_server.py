"""The process that imports torch once and forks each worker, which then costs milliseconds.

It talks to the main process over a socket. A message that carries descriptors asks for a
worker to serve them, and is answered with the worker's id. Any other holds a worker's id, ends that
worker, and is answered with its exit code. When the socket closes, every worker is ended.
"""

import ctypes
import gc
import os
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import torch

from trueport.backends.allocator import keep_freed_memory, limit_memory
from trueport.backends.devices import started_accelerator
from trueport.backends.library import start_in
from trueport.check.messages import Collapse, Loaded, Refusal, Stage
from trueport.check.settings import Settings
from trueport.check.workers.forked import NUMBER, SAFE_PATH, StatusPage
from trueport.check.workers.loaded import LoadedCode
from trueport.check.workers.user_code import UserCode
from trueport.check.workers.worker import Worker
from trueport.errors import InputError, describe, log_error

_EXEC = f"{SAFE_PATH}; import runpy; runpy.run_module({__name__!r}, run_name='__main__')"
_SET_CHILD_SUBREAPER = 36

_loaded: list[LoadedCode] = []  # a worker inherits it, with what its server has loaded


def main() -> None:
    descriptor, start_method, sources, *libraries = sys.argv[1:]
    del sys.argv[1:]  # the user's code may parse them
    if start_method == "fork":
        preload(sources.split(), tuple(libraries))
        if started_accelerator():  # a library has, and a driver does not survive a fork
            start_method = "exec"
    serve(socket.socket(fileno=int(descriptor)), start_method)


def serve(control: socket.socket, start_method: str) -> NoReturn:
    gc.freeze()
    gc.enable()
    if sys.platform == "linux":  # a process that leaves its worker's group is then ours to end
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    workers: set[int] = set()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(control, NUMBER.size, 2))[0]:
            message, descriptors, *_ = request
            if not descriptors:
                (pid,) = NUMBER.unpack(message)
                workers.remove(pid)
                control.sendall(NUMBER.pack(_end(pid)))
            elif pid := os.fork():
                for each in descriptors:
                    os.close(each)
                workers.add(pid)
                control.sendall(NUMBER.pack(pid))
            else:
                try:
                    control.close()
                    os.setpgid(0, 0)  # so that whatever a kernel starts ends with it
                    if start_method == "exec":
                        words = "-uc", _EXEC, *map(str, descriptors)
                        os.execv(sys.executable, [sys.executable, *words])
                    _work(*descriptors)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
    while workers := workers or _adopted():
        _end(workers.pop())
    os._exit(0)  # skips torch's slow teardown


def _end(pid: int) -> int:
    for kill in (os.killpg, os.kill):  # a new worker has no group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(ChildProcessError):
        while os.waitpid(-pid, os.WNOHANG)[0]:  # the rest of its group, which has come to us
            pass
    return code


def _adopted() -> set[int]:
    with suppress(OSError):
        return {*map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())}
    return set()


class _OverdueError(BaseException):
    """Unwinds the kernel, and is not taken for an error of its own."""


def _give_up(*details: object) -> NoReturn:
    raise _OverdueError


def _work(descriptor: int, page: int) -> None:
    """A worker reads its settings, and then one task after another."""
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)

    def send(message: object) -> None:
        if isinstance(message, Stage):
            status.post(message)
        else:
            connection.send(message)

    def tell_loaded() -> None:
        if files := loaded.news():
            send(Loaded(files))

    with suppress(EOFError, ConnectionError, _OverdueError):  # the main process has ended it
        settings, threads, rank, folder = connection.recv()
        status = StatusPage(page, settings.timeout)
        os.close(page)
        signal.signal(signal.SIGINT, _give_up)
        start_in(folder)
        loaded = _loaded.pop() if _loaded else LoadedCode()
        torch.set_num_threads(min(threads, torch.get_num_threads()))  # OMP_NUM_THREADS may say less
        keep_freed_memory()
        try:
            send(Stage("the loading of the kernel", is_timed=False))
            worker = replace(Worker.open(settings, rank), send=send)
            worker.backend.default_device = torch.get_default_device()
            torch.set_default_device(None)  # trueport's own tensors stay on the host
            if settings.limits_memory:
                limit_memory(settings.max_memory)
            tell_loaded()
            while True:
                done = worker.run(connection.recv())
                tell_loaded()
                send(done)
        except InputError as error:
            send(Refusal(str(error)))
        except (EOFError, ConnectionError):
            raise
        except Exception as error:
            log_error("a worker", error)
            send(Collapse(describe(error)))


def preload(sources: Sequence[str], libraries: tuple[str, ...] = ()) -> None:
    """Load what the workers are to inherit."""
    for source in sources:
        pkgutil.resolve_name(source)
    if libraries:
        torch.set_num_threads(1)  # a pool of threads would not survive a fork
        sys.path.append("")
        _loaded.append(LoadedCode())
        UserCode(Settings(load=libraries))


if __name__ == "__main__":
    _work(int(sys.argv.pop(1)), int(sys.argv.pop(1)))
