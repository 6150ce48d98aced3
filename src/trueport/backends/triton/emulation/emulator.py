"""Runs all the programs of a launch, many at a time."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from trueport.backends.triton.emulation.analysis import Code
from trueport.backends.triton.emulation.formats import Array, format_of
from trueport.backends.triton.emulation.frames import Frame, Shared
from trueport.backends.triton.emulation.memory import Memory
from trueport.backends.triton.emulation.translation import Translation
from trueport.backends.triton.log import CannotEmulateError

_ELEMENTS = 2**15  # in the largest array of a step, so that a few of them fit in the cache
_MOST_WAITING = 2048  # a GPU holds no more programs at once than about this
_PATIENCE = 3  # turns for each waiting program, in which nothing changes


def bound(code: Code, parameters: Sequence[tuple[str, Any]], memory: Memory) -> list[Array]:
    arguments = []
    for parameter, (name, value) in zip(code.parameters, parameters, strict=True):
        kind = format_of(parameter.element)
        if isinstance(value, torch.Tensor):
            value = memory.add(name, value, parameter in code.written)
        elif parameter.pointee and not isinstance(value, int):
            raise CannotEmulateError(f"the pointer {name}, which is no tensor")
        arguments.append(kind.rounded(np.array([value])))
    return arguments


def run(
    translation: Translation,
    arguments: Sequence[Array],
    grid: tuple[int, int, int],
    memory: Memory,
    backwards: bool,
) -> None:
    shared, count = Shared(grid, memory), math.prod(grid)

    def run_programs(programs: Array) -> None:
        with np.errstate(all="ignore"):
            translation.run(Frame(shared, programs), arguments)

    if translation.code.waits:
        # Always forwards: a program may count on earlier ones having started, as they do on a GPU.
        turns = _Turns(memory, lambda program: run_programs(np.array([program])), range(count))
        shared.wait = turns.wait
        turns.run()
        return
    size = max(1, _ELEMENTS // translation.code.largest_block)
    for start in range(0, count, size):
        programs = np.arange(start, min(start + size, count))
        run_programs(count - 1 - programs if backwards else programs)


class _AbandonedError(Exception):
    """Ends a waiting program, after another has failed."""


class _Turns:
    """Programs one at a time. One that must wait keeps its thread, and hands over to the next."""

    def __init__(self, memory: Memory, run: Callable[[int], None], programs: Iterable[int]) -> None:
        self.memory, self.run_program = memory, run
        self.pending: Iterator[int] = iter(programs)
        self.waiting: deque[threading.Event] = deque()
        self.threads: list[threading.Thread] = []
        self.error: BaseException | None = None
        self.changes, self.idle = -1, 0

    def run(self) -> None:
        self._work()
        for thread in self.threads:
            thread.join()
        if self.error:
            raise self.error

    def _work(self, *first: int) -> None:
        try:
            for programs in (first, self.pending):
                for program in programs:
                    self.run_program(program)
        except BaseException as error:  # which `run` raises in the caller's thread
            self.error = self.error or error
            self.pending = iter(())
        if self.waiting:
            self.waiting.popleft().set()

    def wait(self, is_stuck: bool) -> None:
        self.idle = self.idle + 1 if is_stuck and self.changes == self.memory.changes else 0
        self.changes = self.memory.changes
        program = next(self.pending, None) if len(self.waiting) < _MOST_WAITING else None
        if program is None and self.idle > _PATIENCE * (len(self.waiting) + 1):
            raise RuntimeError("the kernel never ends: all of its programs wait for each other")
        self.waiting.append(turn := threading.Event())
        if program is None:
            self.waiting.popleft().set()
        else:
            self.threads.append(threading.Thread(target=self._work, args=[program], daemon=True))
            self.threads[-1].start()
        turn.wait()
        if self.error:
            raise _AbandonedError
