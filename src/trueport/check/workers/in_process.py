"""A worker in the user's own process, which the user's program does not notice."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from trueport.backends.devices import (
    accelerator_module,
    meaning_fp32,
    started_accelerator,
    with_current_stream,
)
from trueport.backports import ignoring_warnings
from trueport.check.messages import Outcome, Task
from trueport.check.settings import Settings
from trueport.check.workers.pool import Pool
from trueport.check.workers.worker import Worker
from trueport.torch_private import has_compiler, make_fake_cuda_guard


class InProcessPool(Pool):
    """One worker, whose tasks may hold live objects. A crash ends the program."""

    def __init__(self) -> None:
        super().__init__(size=1)
        self._workers: dict[Settings, Worker] = {}

    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        if settings.backend != "cpu" or has_compiler():
            make_fake_cuda_guard()
        waiting = iter(tasks)
        while task := self._retries.popleft() if self._retries else next(waiting, None):
            # Dispatch modes, autocast and grad mode belong to a thread, and a new one has none.
            run = partial(self._run, settings, task, torch.get_default_device())
            with _state_restored(settings), ThreadPoolExecutor(1, "trueport") as thread:
                outcome = thread.submit(with_current_stream(run, settings.backend)).result()
            yield outcome, settings

    def dismiss(self, worker: Hashable = None) -> None:
        self._workers.clear()

    def _run(self, settings: Settings, task: Task, default_device: torch.device) -> Outcome:
        outcome = Outcome(task, task.name, is_first=settings not in self._workers)
        if outcome.is_first:
            self._workers[settings] = Worker.open(settings)
        self._workers[settings].backend.default_device = default_device
        outcome.add(replace(self._workers[settings], send=outcome.add).run(task))
        return outcome


@contextmanager
def _state_restored(settings: Settings) -> Iterator[None]:
    with ExitStack() as stack, ignoring_warnings():
        for read, write in _generators(settings):
            stack.callback(write, read())
        stack.enter_context(meaning_fp32())
        yield


def _generators(settings: Settings) -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    yield torch.get_rng_state, torch.set_rng_state
    yield np.random.get_state, np.random.set_state
    yield random.getstate, random.setstate
    # To read a GPU's generator starts its driver, which a check on the CPU must not do.
    is_on_host = settings.backend == "cpu" or settings.emulates
    if module := started_accelerator() if is_on_host else _available_accelerator():
        for suffix in ("_all", ""):
            if read := getattr(module, f"get_rng_state{suffix}", None):
                yield read, getattr(module, f"set_rng_state{suffix}")
                break


def _available_accelerator() -> Any:
    return accelerator_module() if torch.accelerator.is_available() else None
