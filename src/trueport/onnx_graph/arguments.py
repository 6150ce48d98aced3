"""Checking a command's arguments before a long run, not after it."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from trueport.errors import InputError

PathLike = str | os.PathLike[str]
Data = PathLike | Iterable[Any]  # as `Dataset` takes it
Progress = Callable[[int, int], None]  # takes what is done, and the total

MAX_JOBS = 1024


def check_choice(flag: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise InputError(f"--{flag}: {value!r} is not one of {', '.join(known)}")


def check_counts(**counts: int | None) -> None:
    for flag, value in counts.items():
        if value is not None and value < 1:
            raise InputError(f"--{flag}: must be more than 0, not {value}")
    if (counts.get("jobs") or 0) > MAX_JOBS:
        raise InputError(f"--jobs: at most {MAX_JOBS}")


def check_shares(**shares: float | None) -> None:
    for name, value in shares.items():
        if value is not None and not 0 <= value <= 1:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag}: must be from 0 to 1, such as 0.95, not {value:g}")


def matching(names: Collection[str], patterns: Sequence[str], nothing: str) -> set[str]:
    """The names that the names and shell patterns of --exclude match."""
    matched: set[str] = set()
    for pattern in patterns:
        # An exact name goes first, since names hold brackets and stars.
        found = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
        if not found:
            raise InputError(f"--exclude: {nothing} matches {pattern!r}")
        matched.update(found)
    return matched
