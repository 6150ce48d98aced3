"""Smaller sizes that still look like the problem's own."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.sizes.cost import Cost

MOST_REFUSALS = 24


class _Care(IntEnum):
    """What a step keeps of the relations between the problem's own sizes."""

    DIFFERENCES = 2  # and divisors
    DIVISORS = 1
    NOTHING = 0


class _Step(NamedTuple):
    names: tuple[str, ...]
    length: int


def reduced(
    own: Sizes, names: Collection[str], cost: Callable[[Sizes], Cost | None], budget: Cost
) -> Sizes:
    """Plans a way down without running anything, and bisects it for where it fits or is refused."""

    def is_end(point: tuple[_Step, Sizes]) -> bool:
        found = cost(point[1])
        return found is None or found.fits(budget)

    sizes, refused = own, set[_Step]()
    while len(refused) < MOST_REFUSALS and (way := list(_way_down(own, sizes, names, refused))):
        # After one refusal, the next step is often refused too.
        at = 0 if refused and is_end(way[0]) else bisect_left(way, True, key=is_end)
        step, last = way[min(at, len(way) - 1)]
        if cost(last):
            return last
        refused.add(step)
        sizes = way[at - 1][1] if at else sizes
    return sizes


def _way_down(
    own: Sizes, sizes: Sizes, names: Collection[str], refused: Collection[_Step]
) -> Iterator[tuple[_Step, Sizes]]:
    while True:
        steps = list(_steps(own, sizes, names, refused))
        careful = (step for care in _Care for step in steps if _keeps(own, sizes, step, care))
        if not (step := next(careful, None)):
            return
        sizes = {**sizes, **dict.fromkeys(step.names, step.length)}
        yield step, sizes


def _steps(
    own: Sizes, sizes: Sizes, names: Collection[str], refused: Collection[_Step]
) -> Iterator[_Step]:
    """The largest sizes first. Equal ones go together, until the reference refuses that."""
    groups: dict[tuple[int, int], list[str]] = {}
    for name in names:
        groups.setdefault((sizes[name], own[name]), []).append(name)
    for (length, _), group in sorted(groups.items(), reverse=True):
        steps = [_Step(tuple(group), shorter) for shorter in _shorter(length)]
        if all(step in refused for step in steps):
            steps = [_Step((name,), step.length) for name in group for step in steps]
        yield from (step for step in steps if step not in refused)


def _shorter(length: int) -> list[int]:
    """Answers assume multiples of their block, so the power of two in a length goes last."""
    power = length & -length or 1
    odd = length // power
    factor = next((each for each in (3, 5, 7, 11, 13) if odd % each == 0), odd or 1)
    options = power * (odd // 2 | 1), length // factor, length // 2 if power > 1 else 0
    return [each for each in dict.fromkeys(options) if 2 <= each < length]


def _keeps(own: Sizes, sizes: Sizes, step: _Step, care: _Care) -> bool:
    was = own[step.names[0]]
    for name, other in sizes.items():
        if name in step.names or name.startswith("_") or own[name] < 2:
            continue
        if care >= _Care.DIFFERENCES and other == step.length and own[name] != was:
            return False
        if care >= _Care.DIVISORS and own[name] != was:
            is_multiple, is_divisor = was % own[name] == 0, own[name] % was == 0
            if (is_multiple and step.length % other) or (is_divisor and other % step.length):
                return False
    return True
