"""Workers for objects that live in this process, such as a test's own functions and tensors."""

import faulthandler
import os
import pickle
import socket
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import torch

from trueport.backports import ignoring_warnings
from trueport.check.messages import Done, Task
from trueport.check.settings import Settings
from trueport.check.workers import fork_server
from trueport.check.workers.forked import ForkedPool, Server, forked_pool
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.pool import Pool
from trueport.check.workers.runner import Runner
from trueport.check.workers.worker import Worker
from trueport.errors import InputError, describe, log_error

_HELD: dict[int, Any] = {}


@dataclass(frozen=True)
class Held:
    """Names an object to a worker, which has inherited it or else reads it from a private file."""

    key: int
    file: Path | None = None

    @property
    def value(self) -> Any:
        if self.key not in _HELD and self.file:
            _HELD[self.key] = pickle.loads(self.file.read_bytes())
        return _HELD[self.key]


@contextmanager
def pool_holding(
    value: Sequence[Any], settings: Settings, sources: Sequence[str]
) -> Iterator[tuple[Pool, Held]]:
    """Forks of this process where those work; else new processes; else this process itself."""
    with ExitStack() as stack:
        _HELD[key := id(value)] = value
        stack.callback(_HELD.pop, key)
        pool = stack.enter_context(pool_from_here(settings, sources))
        if _can_fork(settings):
            yield pool, Held(key)
            return
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "held")
        try:
            file.write_bytes(_pickled(value))
            Runner(pool, settings).run_one(Task(f"{__name__}:load", Held(key, file), dry=True))
        except Exception as error:
            log_error("another process for the kernel", error)
            message = f"the kernel runs in this process, which a crash will end: {describe(error)}"
            warnings.warn(message, stacklevel=5)
            pool = InProcessPool()
        yield pool, Held(key, file)


@contextmanager
def pool_from_here(settings: Settings, sources: Sequence[str]) -> Iterator[Pool]:
    """Forks of this process as it is now, where those work; else new processes."""
    with ExitStack() as stack:
        if _can_fork(settings):
            fork_server.preload(sources)
            yield ForkedPool(1, lambda libraries: _InheritingServer(), stack)
        else:
            yield stack.enter_context(forked_pool(1, sources))


def load(task: Task, worker: Worker) -> Done:
    try:
        task.item.value  # noqa: B018
    except Exception as error:
        raise InputError(f"it cannot be loaded in another: {describe(error)}") from None
    return Done()


def _can_fork(settings: Settings) -> bool:
    """A device's driver, and the threads that autograd keeps for it, do not survive a fork."""
    return (
        sys.platform == "linux"
        and (settings.backend == "cpu" or settings.emulates)
        and not torch.accelerator.is_available()
        and not _has_autograd_threads()
    )


def _has_autograd_threads() -> bool:
    """A build for CUDA starts them with no GPU too, once something has been traced."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            if name.read_text().startswith("pt_autograd"):
                return True
    return False


def _pickled(values: Sequence[Any]) -> bytes:
    """What another process could not import, such as a test's own file, goes by value."""
    import cloudpickle

    names = {getattr(each, "__module__", None) or "builtins" for each in values} - {"builtins"}
    hidden = [
        sys.modules[name]
        for name in names & sys.modules.keys()
        if not PathFinder.find_spec(name.partition(".")[0])
    ]
    with ExitStack() as stack:
        for module in hidden:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(values))


class _InheritingServer(Server):
    def launch(self, control: socket.socket) -> None:
        # Dispatch modes, autocast, grad mode and OpenMP's pool belong to a thread.
        with ThreadPoolExecutor(1) as thread, ignoring_warnings():
            self._pid = thread.submit(self._fork, control).result()

    def wait(self) -> None:
        os.waitpid(self._pid, 0)

    def _fork(self, control: socket.socket) -> int:
        if pid := os.fork():
            return pid
        try:
            self._control.close()
            os.setsid()  # Ctrl-C is for the main process alone
            faulthandler.disable()
            fork_server.serve(control, "fork")
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
