"""The names and shell patterns of --exclude."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from trueport.errors import InputError


def matching(names: Collection[str], patterns: Sequence[str], nothing: str) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns:
        # An exact name goes first, since names hold brackets and stars.
        found = [pattern] if pattern in names else [n for n in names if fnmatchcase(n, pattern)]
        if not found:
            raise InputError(f"--exclude: {nothing} matches {pattern!r}")
        matched.update(found)
    return matched
