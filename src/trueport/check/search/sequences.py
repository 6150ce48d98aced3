"""An input that is right in a fresh process and wrong after others: which earlier call did it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from trueport.check.search.space import Sizes, Variation
from trueport.check.search.tester import Result, Tester


@dataclass(frozen=True)
class Relapse:
    earlier: tuple[Variation, ...]
    result: Result


def find_relapse(
    tester: Tester, failure: Result, symptom: str, history: Sequence[Variation], home: Sizes
) -> Relapse | None:
    """`history` is what the process had tried before. None if it does not happen again."""

    def relapse(earlier: Sequence[Variation], last: Variation) -> Relapse | None:
        result, calls = tester.afresh(last, earlier), map(tester.learned.space.settled, earlier)
        return Relapse(tuple(calls), result) if result.error_with(symptom) else None

    last = failure.variation
    plain = replace(last, changes=())
    guesses = [plain], history[-1:], [replace(plain, sizes=home)], history
    if not (found := next(filter(None, (relapse(each, last) for each in guesses)), None)):
        return None
    while len(calls := found.earlier) > 1:
        halves = calls[: len(calls) // 2], calls[len(calls) // 2 :]
        if not (shorter := next(filter(None, (relapse(each, last) for each in halves)), None)):
            return found
        found = shorter

    def simplest(known: Relapse, edits: Iterable[Callable[[Variation], Variation]]) -> Relapse:
        """After the first of the edits that both calls can take."""
        pair = known.earlier[0], known.result.variation
        for first, second in ((edit(pair[0]), edit(pair[1])) for edit in edits):
            both = (first, second) != pair and relapse([first], second)
            if both and not relapse([], second):
                return both
        return known

    for change in dict.fromkeys([*found.earlier[0].changes, *last.changes]):
        found = simplest(found, [partial(Variation.without, changes=[change])])
    for at, size in enumerate(home):
        found = simplest(found, [partial(Variation.resized, dimensions=at, size=size)])
    for at in range(len(home)):
        # Both shrink by one factor, which keeps what the two have in common.
        common = math.gcd(found.earlier[0].sizes[at], found.result.variation.sizes[at])
        sizes = (each for each in (1, 2, 4, 8) if each < common)
        found = simplest(found, (partial(_scaled, at, each, common) for each in sizes))
    return found


def _scaled(at: int, numerator: int, denominator: int, variation: Variation) -> Variation:
    return variation.resized(at, variation.sizes[at] * numerator // denominator)
