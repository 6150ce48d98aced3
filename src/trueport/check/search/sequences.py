"""An input that is right in a fresh process and wrong after others: which earlier call did it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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

    def simpler(first: Variation, second: Variation) -> Relapse | None:
        is_new = (first, second) != (found.earlier[0], found.result.variation)
        both = is_new and relapse([first], second)
        return both if both and not relapse([], second) else None

    for change in dict.fromkeys([*found.earlier[0].changes, *last.changes]):
        first, second = found.earlier[0], found.result.variation
        found = simpler(first.without([change]), second.without([change])) or found
    for at, size in enumerate(home):
        first, second = found.earlier[0], found.result.variation
        found = simpler(first.resized(at, size), second.resized(at, size)) or found
    for at in range(len(home)):
        first, second = found.earlier[0], found.result.variation
        # Both shrink by one factor, which keeps what the two have in common.
        common = math.gcd(first.sizes[at], second.sizes[at])
        pairs = (
            [each.resized(at, each.sizes[at] // common * size) for each in (first, second)]
            for size in (1, 2, 4, 8)
            if size < common
        )
        found = next(filter(None, (simpler(*pair) for pair in pairs)), found)
    return found
