"""The simplest rule about sizes that tells the failing inputs from the passing ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations

from trueport.check.search.space import Sizes, Space

Verdicts = dict[Sizes, bool]  # true for the sizes that fail

_BLOCKS = sorted({*(2**power for power in range(1, 17)), 3, 5, 6, 10, 12, 24, 48, 96, 100})
_EXCEPTION = 2.2  # what a passing input costs a rule that it meets, beside a clause's cost


@dataclass(frozen=True)
class Quantity:
    name: str
    of: Callable[[Sizes], int]
    dimensions: tuple[int, ...]
    cost: float = 0.0


@dataclass(frozen=True)
class Clause:
    quantity: Quantity
    words: str  # after "is"
    test: Callable[[int], bool] | None  # of the quantity
    cost: float
    other: Quantity | None = None
    relation: Callable[[int, int], bool] | None = None  # of the two quantities
    least: int | None = None  # the bound, if it is one
    most: int | None = None

    def holds(self, sizes: Sizes) -> bool:
        if self.other and self.relation:
            return self.relation(self.quantity.of(sizes), self.other.of(sizes))
        return bool(self.test and self.test(self.quantity.of(sizes)))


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

    def nearest_passing(self, clause: Clause, verdicts: Verdicts) -> int | None:
        """For a bound: the closest quantity beyond it that only this clause excuses."""
        rest = self.without(clause)
        beyond = [
            clause.quantity.of(sizes)
            for sizes, fails in verdicts.items()
            if not fails and rest.holds(sizes) and not clause.holds(sizes)
        ]
        return (min if clause.least is None else max)(beyond, default=None)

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
    # Each clause with the passing inputs that it excuses, as bits. The cheapest serves for equals.
    excuses: dict[int, Clause] = {}
    for clause in sorted(_clauses(space, failing), key=lambda each: each.cost):
        bits = sum(1 << at for at, sizes in enumerate(passing) if not clause.holds(sizes))
        excuses.setdefault(bits, clause)
    useful = sorted(excuses.keys() - {0}, key=lambda bits: -bits.bit_count())[:24]

    def left(chosen: Sequence[int]) -> int:
        union = 0
        for bits in chosen:
            union |= bits
        return len(passing) - union.bit_count()

    options = (each for size in range(4) for each in combinations(useful, size))
    best = min(
        options, key=lambda each: sum(excuses[b].cost for b in each) + _EXCEPTION * left(each)
    )
    clauses = sorted((excuses[bits] for bits in best), key=lambda each: bool(each.words))
    return Rule(tuple(clauses), not left(best))


def roundest(low: int, high: int) -> int:
    """The number from `low` to `high` that is a multiple of the largest power of two."""
    return next(n for power in range(40, -1, -1) if (n := high >> power << power) >= low)


def _bound(clause: Clause, passing: int | None) -> str:
    if clause.least is not None:
        bound = roundest(clause.least - 1 if passing is None else passing, clause.least)
        return (
            f"at least {bound:,}"
            if bound == clause.least > 2
            else f"over {min(bound, clause.least - 1):,}"
        )
    assert clause.most is not None
    bound = roundest(clause.most, clause.most + 1 if passing is None else passing)
    return f"at most {bound:,}" if bound == clause.most else f"under {bound:,}"


def _quantities(space: Space) -> Iterator[Quantity]:
    for at, each in enumerate(space.dimensions):
        yield Quantity(f"`{each.name}`", lambda sizes, at=at: sizes[at], (at,))  # type: ignore[misc]
    seen: set[tuple[int, ...]] = set()
    for name, axes in space.shapes.items():
        parts = {"elements": slice(None), "rows": slice(-1), "elements in a sample": slice(1, None)}
        for cost, (noun, part) in enumerate(parts.items()):
            dimensions = tuple(sorted(at for each in axes[part] for at in each.dimensions))
            if len(dimensions) > 1 and dimensions not in seen:
                seen.add(dimensions)

                def product(sizes: Sizes, name: str = name, part: slice = part) -> int:
                    return math.prod(space.shape(name, sizes)[part])

                yield Quantity(
                    f"the number of {noun} of `{name}`", product, dimensions, 0.3 + cost / 10
                )
                if noun == "elements":
                    yield Quantity(
                        f"the offset of the last row of `{name}`",
                        lambda sizes, name=name: (
                            product(sizes, name, slice(None)) - space.shape(name, sizes)[-1]
                        ),  # type: ignore[misc]
                        dimensions,
                        0.6,
                    )


def _clauses(space: Space, failing: Sequence[Sizes]) -> Iterator[Clause]:
    """Of each form, the narrowest that all the failing sizes meet."""
    quantities = list(_quantities(space))
    for quantity in quantities:
        for clause in _about(quantity, {quantity.of(sizes) for sizes in failing}):
            yield replace(clause, cost=clause.cost + quantity.cost)
    relations: dict[str, Callable[[int, int], bool]] = {
        "equal to": lambda one, other: one == other,
        "less than": lambda one, other: one < other,
        "not equal to": lambda one, other: one != other,
        "not a multiple of": lambda one, other: bool(other and one % other),
    }
    for one, other in permutations(quantities[: len(space.dimensions)], 2):
        for words, relation in relations.items():
            clause = Clause(one, f"{words} {other.name}", None, 1.2, other, relation)
            if all(map(clause.holds, failing)):
                yield clause


def _about(quantity: Quantity, values: set[int]) -> Iterator[Clause]:
    least, most = min(values), max(values)
    if least == most:
        yield Clause(quantity, f"{least:,}", lambda n: n == least, 0.9 if least < 2 else 1.9)
    yield Clause(quantity, "", lambda n: n >= least, 1, least=least)
    yield Clause(quantity, "", lambda n: n <= most, 1.5, most=most)
    if "offset" in quantity.name:
        return
    if all(each.bit_count() > 1 for each in values):
        yield Clause(quantity, "not a power of two", lambda n: n.bit_count() > 1, 1.3)
    for block in _BLOCKS:
        cost = 1 if block.bit_count() == 1 else 1.4
        rests = {each % block for each in values}
        if 0 not in rests and block < 4 * most:
            words = "odd" if block == 2 else f"not a multiple of {block:,}"
            yield Clause(quantity, words, lambda n, block=block: n % block != 0, cost)  # type: ignore[misc]
        if len(rests) == 1 and len(values) > 2 and (rest := min(rests)) in (0, 1, block - 1):
            how = {0: "", block - 1: "one short of ", 1: "one past "}[rest]
            words = f"{how}a multiple of {block:,}"
            yield Clause(quantity, words, lambda n, b=block, r=rest: n % b == r, cost + 0.2)  # type: ignore[misc]
