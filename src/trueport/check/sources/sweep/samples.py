"""Sample calls and where they come from, as plain data with no torch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Origin:
    """An entry of PyTorch's tables, a user's script or tests, or the schema of one operator."""

    kind: Literal["table", "script", "tests", "schema"]
    name: str
    fatal_guesses: tuple[int, ...] = ()  # these ended a worker, and are not tried again

    def is_named_after(self, operator: str) -> bool:
        """Whether `softmax` is the place to look for `aten::_softmax_backward_data`."""
        entry = self.name.partition(" ")[0].removeprefix("nn.functional.")
        return _words(entry) in _words(operator.partition("::")[2].partition(".")[0])

    def __str__(self) -> str:
        if self.kind == "schema":
            return "a call guessed from the schema"
        if self.kind in ("script", "tests"):
            return f"a call in {Path(self.name).name}"
        return f"a sample of {self.name}"


@dataclass(frozen=True)
class Scope:
    """The operators to sweep, and the entries of the tables that may call them."""

    operators: tuple[str, ...]
    tables: tuple[str, ...]


@dataclass(frozen=True)
class Attempt:
    """The guess, or the test, that a worker is about to try."""

    number: int


@dataclass(frozen=True)
class Sample:
    """One call. `payload` is pickled by a worker, for a worker: its arguments and tensors."""

    name: str  # the operator
    origin: Origin
    payload: bytes
    summary: str
    elements: int
    axes: int  # 2 if layouts differ much for its tensors, 0 if they are scalars or empty
    traits: frozenset[str]  # what may send a kernel down another path
    is_doubtful: bool  # a guess that may be invalid in a way that has not shown yet
    is_unchecked: bool = False  # a guess that went wrong, and that the operator may never take
    sibling: str | None = None  # the functional form, whose arguments the payload holds
    dtype: str | None = None


def choose(candidates: Iterable[Sample], most: int) -> list[Sample]:
    """Samples that differ in as many traits as they can, and then one of scalars or of nothing."""
    waiting = list(candidates)
    chosen: list[Sample] = []
    seen: set[str] = set()
    richest = max(each.axes for each in waiting)
    for level, room in ((richest, most), (0, most + 1)):
        pool = [each for each in waiting if each.axes == level]
        while pool and len(chosen) < room:
            best = max(pool, key=lambda each: len(each.traits - seen))
            if chosen and best.traits <= seen:
                break
            chosen.append(best)
            seen |= best.traits
            if level < richest:
                break
    return chosen


def keys_of(samples: Iterable[Sample]) -> list[str]:
    """A name for each, which holds even if another operator gets other samples next time."""
    return [
        f"{name} {number}: {each.origin} ({each.summary})"
        for name, alike in groupby(samples, lambda each: each.name)
        for number, each in enumerate(alike)
    ]


@cache
def _words(name: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', name.lower()))} "
