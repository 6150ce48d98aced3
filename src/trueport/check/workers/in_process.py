"""A worker in the user's own process, which the user's program does not notice."""

import random
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from trueport.check.messages import Outcome, Task
from trueport.check.settings import Settings
from trueport.check.workers.pool import Pool
from trueport.check.workers.worker import Worker


class InProcessPool(Pool):
    """One worker, whose tasks may hold live objects. A crash ends the program."""

    def __init__(self) -> None:
        super().__init__(size=1)
        self._workers: dict[Settings, Worker] = {}

    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        waiting = iter(tasks)
        while task := self._retries.popleft() if self._retries else next(waiting, None):
            # Dispatch modes, autocast and grad mode belong to a thread, and a new one has none.
            with _state_restored(), ThreadPoolExecutor(1, "trueport") as thread:
                outcome = thread.submit(self._run, settings, task).result()
            yield outcome, settings

    def dismiss(self, worker: Hashable = None) -> None:
        self._workers.clear()

    def _run(self, settings: Settings, task: Task) -> Outcome:
        outcome = Outcome(task, task.name, is_first=settings not in self._workers)
        if outcome.is_first:
            self._workers[settings] = Worker.open(settings)
        outcome.add(replace(self._workers[settings], send=outcome.add).run(task))
        return outcome


@contextmanager
def _state_restored() -> Iterator[None]:
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for read, write in _settings():
            stack.callback(write, read())
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        yield


def _settings() -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    yield torch.get_rng_state, torch.set_rng_state
    yield np.random.get_state, np.random.set_state
    yield random.getstate, random.setstate
    yield torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    cudnn = torch.backends.cudnn
    yield (lambda: cudnn.allow_tf32), (lambda allowed: setattr(cudnn, "allow_tf32", allowed))
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        module = torch.get_device_module(accelerator)
        for suffix in ("_all", ""):
            if read := getattr(module, f"get_rng_state{suffix}", None):
                yield read, getattr(module, f"set_rng_state{suffix}")
                break
