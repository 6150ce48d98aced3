"""Cutting a failing sequence down to a few members, in a logarithmic number of tries."""

from collections.abc import Callable
from functools import cache

Members = tuple[int, ...]


def smallest(count: int, fails: Callable[[Members], bool]) -> Members | None:
    """Positions that fail together, none of them needless. None if not even all of them fail."""
    fails, members = cache(fails), tuple(range(count))
    # Neighbours mostly fail together, and the halves of a half are cheap to try.
    while half := next(filter(fails, _halves(members)), None):
        members = half
    if not fails(members):
        return None
    needed = _needed((), members, fails)
    return needed if fails(needed) else members


def _halves(members: Members) -> list[Members]:
    size = (len(members) + 1) // 2
    starts = 0, len(members) - size, (len(members) - size) // 2
    return [members[start : start + size] for start in starts if size < len(members)]


def _needed(kept: Members, doubtful: Members, fails: Callable[[Members], bool]) -> Members:
    """Those of `doubtful` that `kept` needs to fail, by Junker's QuickXplain."""

    def beside(more: Members, rest: Members) -> Members:
        return () if fails(both := tuple(sorted(kept + more))) else _needed(both, rest, fails)

    if len(doubtful) == 1:
        return doubtful
    first, second = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
    later = beside(first, second)
    return (beside(later, first) if later else _needed(kept, first, fails)) + later
