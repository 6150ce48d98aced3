"""The simplest rule about sizes that tells the failing inputs from the passing ones."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations, permutations

from trueport.check.search.space import Sizes, Space

Verdicts = dict[Sizes, bool]  # true for the sizes that fail

_BLOCKS = sorted({*(2**power for power in range(1, 17)), 3, 5, 6, 10, 12, 24, 48, 96, 100})
_EXCEPTION = 2.2  # what a passing input costs a rule that it meets, beside a clause's cost
_MOST_CLAUSES = 3
_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "equal to": operator.eq,
    "less than": operator.lt,
    "not equal to": operator.ne,
    "not a multiple of": lambda one, other: bool(other and one % other),
}


@dataclass(frozen=True)
class Quantity:
    name: str
    of: Callable[[Sizes], int]
    dimensions: tuple[int, ...]
    cost: float = 0.0


@dataclass(frozen=True)
class Clause:
    quantity: Quantity
    words: str  # after "is". A bound has none, since they depend on what passes near it.
    holds: Callable[[Sizes], bool]
    cost: float
    other: Quantity | None = None  # that it is compared with
    least: int | None = None
    most: int | None = None
    only: int | None = None  # the one value that meets it


@dataclass(frozen=True)
class Rule:
    clauses: tuple[Clause, ...] = ()
    is_exact: bool = True  # no passing input meets it

    def holds(self, sizes: Sizes) -> bool:
        return all(each.holds(sizes) for each in self.clauses)

    def without(self, clause: Clause) -> "Rule":
        return replace(self, clauses=tuple(each for each in self.clauses if each is not clause))

    @property
    def dimensions(self) -> set[int]:
        quantities = (each for clause in self.clauses for each in (clause.quantity, clause.other))
        return {at for each in quantities if each for at in each.dimensions}

    def excused_by(self, clause: Clause, verdicts: Verdicts) -> list[Sizes]:
        """The passing sizes that meet all the other clauses, and not this one."""
        rest, passing = self.without(clause), (each for each in verdicts if not verdicts[each])
        return [each for each in passing if rest.holds(each) and not clause.holds(each)]

    def nearest_passing(self, bound: Clause, verdicts: Verdicts) -> int | None:
        beyond = map(bound.quantity.of, self.excused_by(bound, verdicts))
        return (min if bound.least is None else max)(beyond, default=None)

    def words(self, verdicts: Verdicts) -> list[str]:
        by_quantity: dict[str, list[str]] = {}
        for clause in self.clauses:
            words = clause.words or _bound(clause, self.nearest_passing(clause, verdicts))
            by_quantity.setdefault(clause.quantity.name, []).append(words)
        return [f"{name} is {' and '.join(each)}" for name, each in by_quantity.items()]


def fit(space: Space, verdicts: Verdicts) -> Rule:
    """All the failing sizes meet it."""
    failing = [sizes for sizes, fails in verdicts.items() if fails]
    passing = [sizes for sizes, fails in verdicts.items() if not fails]
    # Each clause by the passing inputs that it excuses, as bits. The cheapest serves for equals.
    excuses: dict[int, Clause] = {}
    for clause in sorted(_clauses(space, failing), key=lambda each: each.cost):
        bits = sum(1 << at for at, sizes in enumerate(passing) if not clause.holds(sizes))
        excuses.setdefault(bits, clause)
    useful = sorted(excuses.keys() - {0}, key=lambda bits: -bits.bit_count())[:30]

    def exceptions(chosen: Sequence[int]) -> int:
        return len(passing) - reduce(operator.or_, chosen, 0).bit_count()

    def cost(chosen: Sequence[int]) -> float:
        return sum(excuses[bits].cost for bits in chosen) + _EXCEPTION * exceptions(chosen)

    options = (each for size in range(_MOST_CLAUSES + 1) for each in combinations(useful, size))
    best = min(options, key=cost)
    clauses = sorted((excuses[bits] for bits in best), key=lambda each: bool(each.words))
    return Rule(tuple(clauses), not exceptions(best))


def roundest(low: int, high: int) -> int:
    """The number from `low` to `high` that is a multiple of the largest power of two."""
    return next(n for power in range(62, -1, -1) if (n := high >> power << power) >= low)


def _bound(clause: Clause, passing: int | None) -> str:
    if (least := clause.least) is not None:
        bound = roundest(least - 1 if passing is None else passing, least)
        return f"at least {bound:,}" if bound == least > 2 else f"over {min(bound, least - 1):,}"
    assert clause.most is not None
    bound = roundest(clause.most, clause.most + 1 if passing is None else passing)
    return f"at most {bound:,}" if bound == clause.most else f"under {bound:,}"


def _clauses(space: Space, failing: Sequence[Sizes]) -> Iterator[Clause]:
    """Of each form, the narrowest that all the failing sizes meet."""
    lengths = list(_lengths(space))
    for quantity in (*lengths, *_products(space)):
        yield from _about(quantity, {quantity.of(sizes) for sizes in failing})
    for one, other in permutations(lengths, 2):
        for words, relation in _RELATIONS.items():
            holds, cost = partial(_related, relation, one, other), 1.2 + one.cost + other.cost
            if all(map(holds, failing)):
                yield Clause(one, f"{words} {other.name}", holds, cost, other)


def _related(
    relation: Callable[[int, int], bool], one: Quantity, other: Quantity, sizes: Sizes
) -> bool:
    return relation(one.of(sizes), other.of(sizes))


def _lengths(space: Space) -> Iterator[Quantity]:
    """Each dimension, and the size of a group where one divides another."""

    def ratio(whole: int, part: int, sizes: Sizes) -> int:
        return sizes[whole] // max(sizes[part], 1)

    for at, each in enumerate(space.dimensions):
        yield Quantity(f"`{each.name}`", operator.itemgetter(at), (at,))
        if (whole := each.divides) is not None:
            name = f"`{space.dimensions[whole].name} / {each.name}`"
            yield Quantity(name, partial(ratio, whole, at), (whole, at), 0.2)


def _products(space: Space) -> Iterator[Quantity]:
    def product(name: str, part: slice, sizes: Sizes) -> int:
        return math.prod(space.shape(name, sizes)[part])

    def last_row(name: str, sizes: Sizes) -> int:
        return max(0, product(name, slice(None), sizes) - space.shape(name, sizes)[-1])

    parts = {"elements": slice(None), "rows": slice(-1), "elements in a sample": slice(1, None)}
    seen: set[tuple[int, ...]] = set()
    for name, axes in space.shapes.items():
        for rank, (noun, part) in enumerate(parts.items()):
            moving = tuple(sorted(at for each in axes[part] for at in each.dimensions))
            if len(moving) > 1 and moving not in seen:
                seen.add(moving)
                words, cost = f"the number of {noun} of `{name}`", 0.3 + rank / 10
                yield Quantity(words, partial(product, name, part), moving, cost)
                if not rank:
                    words = f"the offset of the last row of `{name}`"
                    yield Quantity(words, partial(last_row, name), moving, 0.9)


def _about(quantity: Quantity, values: set[int]) -> Iterator[Clause]:
    def clause(words: str, cost: float, test: Callable[[int], bool]) -> Clause:
        return Clause(quantity, words, lambda sizes: test(quantity.of(sizes)), cost + quantity.cost)

    def remainder(words: str, cost: float, block: int, rest: int, is_it: bool) -> Clause:
        cost += 0.4 * (block.bit_count() > 1)
        return clause(words, cost, lambda number: (number % block == rest) == is_it)

    least, most = min(values), max(values)
    if least == most:
        yield replace(clause(f"{least:,}", 0.9 if least < 2 else 1.9, least.__eq__), only=least)
    yield replace(clause("", 1, least.__le__), least=least)
    yield replace(clause("", 1.5, most.__ge__), most=most)
    if all(each.bit_count() > 1 for each in values):
        yield clause("not a power of two", 1.3, lambda number: number.bit_count() > 1)
    for block in (each for each in _BLOCKS if each < 4 * most):
        rests = {each % block for each in values}
        if 0 not in rests:
            yield remainder(
                "odd" if block == 2 else f"not a multiple of {block:,}", 1, block, 0, False
            )
        ways = {0: "", block - 1: "one short of ", 1: "one past "}
        if len(rests) == 1 and len(values) > 2 and (rest := min(rests)) in ways:
            yield remainder(f"{ways[rest]}a multiple of {block:,}", 1.2, block, rest, True)
