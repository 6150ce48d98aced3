"""Which inputs to try, and in what order: cheap ones first, and more where something is odd."""

import math
import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, combinations, count, cycle, islice, product
from typing import TypeVar

from trueport.check.search.space import (
    EVERY,
    REDRAWN,
    THOROUGH,
    Change,
    Sizes,
    Space,
    Variation,
    multiple,
)
from trueport.check.search.tester import Result

Item = TypeVar("Item")
Group = tuple[int, ...]  # dimensions that get one size

_HOME, _USUAL, _MOST = 1 << 13, 1 << 15, 1 << 19  # elements
_LONG = 70_001  # past 2^16, and a multiple of no block
_MIDDLING = 4_099
_FAMILIAR = 257, 3, 1031, 7, 2, 127, 96, 33, 513, 65, 17, 1024, 2049, 5, 255, 12
# A fault in one of these often lies on a path that only tidy sizes take, or only awkward ones.
_STRUCTURAL = "scalars", "optionals", "aliases", "dtypes", "ranks", "gradients", "broadcasts"


class Plan:
    """Iterating gives inputs without end, if there is anything to vary. `note` each result."""

    def __init__(self, space: Space, budget: int, seed: int) -> None:
        self.space, self._budget, self._random = space, budget, random.Random(seed)
        self._seeds = count(seed * 1_000_003 + 1)
        self.home = Variation(space.example, seed=next(self._seeds))
        self._passing: dict[Group, list[int]] = {each: [] for each in _groups(space.example)}
        self._latest: Result | None = None
        self._moves: dict[Variation, Group] = {}  # those that change one group, and nothing else
        self._unfit: set[Change] = set()  # refused at home
        self._leads: deque[Variation] = deque()
        self._leads_left = budget // 8

    def __iter__(self) -> Iterator[Variation]:
        yield from self._find_home()
        sizes = _in_turn(map(self._sizes, self._passing))
        yield from islice(sizes, min(3 * len(self._passing) + 1, self._budget // 5))
        if self._awkward != self.home:
            yield self._awkward.with_changes([THOROUGH])
        singles, mixtures = self._singles(), self._mixtures()
        # Costly inputs wait until the cheap ones have had a part of the budget.
        cheap = _in_turn([singles, sizes, singles, mixtures, singles])
        early = islice(cheap, self._budget // 4)
        costly = islice(self._long(), self._budget // 8)
        for variation in chain(early, self._sequences(), self._huge(), costly, cheap):
            yield variation
            while self._leads:
                yield self._leads.popleft()

    def note(self, result: Result) -> None:
        variation, self._latest = result.variation, result
        if variation in self._moves and result.verdict == "passed":
            group = self._moves[variation]
            self._passing[group].append(variation.sizes[group[0]])
        is_alone = len(variation.changes) == 1 and variation.sizes == self.home.sizes
        if is_alone and result.verdict == "refused":
            self._unfit.update(variation.changes)
        if result.is_suspicious and result.verdict == "passed" and self._leads_left > 0:
            leads = list(self._near(variation))
            self._leads += leads
            self._leads_left -= len(leads) or 1

    def affords(self, sizes: Sizes, most: int = _MOST) -> bool:
        dimensions, usual = self.space.dimensions, self.home.sizes
        if any(size > each.longest for size, each in zip(sizes, dimensions, strict=True)):
            return False
        # A product of matrices works more than its elements show.
        is_light = math.prod(sizes) <= max(256 * most, 8 * math.prod(usual))
        return is_light and self.space.elements(sizes) <= max(most, 3 * self.space.elements(usual))

    def _find_home(self) -> Iterator[Variation]:
        """The example's sizes, or smaller ones that pass, around which all else is varied."""
        home, dimensions = self.home, self.space.dimensions
        while self.space.elements(home.sizes) > _HOME:
            halves = [
                (size, at)
                for at, size in enumerate(home.sizes)
                if size // 2 >= dimensions[at].small
                and self.space.settled(home.resized(at, size // 2)).sizes[at] < size
            ]
            if not halves:
                break
            size, at = max(halves)
            home = self.space.settled(home.resized(at, size // 2))
        yield home
        if self._latest and self._latest.verdict == "passed":
            self.home = home

    def _sizes(self, group: Group) -> Iterator[Variation]:
        size = self.home.sizes[group[0]]
        step = math.lcm(*(self.space.dimensions[at].step for at in group))
        rest = self._random.sample(_FAMILIAR[3:], len(_FAMILIAR) - 3)
        near = size + step, 2 * size + 3 * step, 2 * size, 1, size - step, 0, size // 2
        sizes = (multiple(each, step) for each in (*near, *_FAMILIAR[:3], 3 * size, *rest))
        for other in (each for each in dict.fromkeys(sizes) if each != size and each >= 0):
            # A kernel that refuses all other sizes may take 1 only because its own code broadcasts.
            is_apt = other > 1 or size == 1 or self._passing[group]
            if is_apt and (variation := self._with_size(group, other, _USUAL)):
                self._moves[variation] = group
                yield variation

    def _with_size(self, group: Group, size: int, most: int) -> Variation | None:
        """The other dimensions give way, the largest first."""
        variation = self.space.settled(self.home.resized(group, size))
        others = [each for each in range(len(self.home.sizes)) if each not in group]
        for other in sorted(others, key=lambda each: -self.home.sizes[each]):
            if size > _FAMILIAR[2] or not self.affords(variation.sizes, most):
                small = min(self.space.dimensions[other].small, variation.sizes[other])
                variation = self.space.settled(variation.resized(other, small))
        return variation if self.affords(variation.sizes, most if group[1:] else _MOST) else None

    @property
    def _awkward(self) -> Variation:
        """Every dimension past its first block and off any multiple, as far as the kernel goes."""
        awkward, home = self.home, self.home.sizes
        for group, sizes in reversed(self._passing.items()):
            larger = [each for each in sizes[:3] if each > home[group[0]]]
            for size in [each for each in larger if each % home[group[0]]] or larger:
                other = self.space.settled(awkward.resized(group, size))
                awkward = other if self.affords(other.sizes, _HOME) else awkward
        return awkward

    def _singles(self) -> Iterator[Variation]:
        """Each knob at its strongest, then each at the next, so that none waits for the others."""
        ways: dict[str, dict[tuple[str, str], list[Change]]] = defaultdict(dict)
        for change in self.space.changes:
            if change.way not in ("layouts", "offsets"):
                ways[change.way].setdefault(change.knob, []).append(change)
        bases = cycle([self._awkward, self.home])

        def of(way: str) -> Iterator[Variation]:
            knobs = self._random.sample(list(ways[way].values()), len(ways[way]))
            ordered = (each[::-1] if way == "values" else each for each in knobs)
            changes = list(_in_turn(map(iter, ordered)))
            firsts = [self.home if way in _STRUCTURAL else next(bases) for _ in changes]
            yield from (
                base.with_changes([each]) for base, each in zip(firsts, changes, strict=True)
            )
            if way in _STRUCTURAL and self._awkward != self.home:
                fitting = (each for each in changes if each not in self._unfit)
                yield from (self._awkward.with_changes([each]) for each in fitting)

        streams = {way: of(way) for way in ways}
        return _in_turn([*streams.values(), *[streams.get("values", iter(()))] * 2])

    def _sequences(self) -> Iterator[Variation]:
        """Two calls in a row that differ in one scalar, or in a shape with as many elements."""
        scalars = [each for each in self.space.changes if each.way in ("scalars", "optionals")]
        firsts = {each.knob: each for each in reversed(scalars) if each not in self._unfit}
        seconds = [self.home.with_changes([each]) for each in firsts.values()]
        sizes = self.home.sizes
        for one, other in combinations(range(len(sizes)), 2):
            if sizes[one] % 2 == 0:
                seconds.append(
                    self.home.resized(one, sizes[one] // 2).resized(other, 2 * sizes[other])
                )
            if sizes[one] != sizes[other]:
                seconds.append(self.home.resized(one, sizes[other]).resized(other, sizes[one]))
        for second in seconds[: self._budget // 25]:
            yield from (self.home, second)

    def _long(self) -> Iterator[Variation]:
        """Where narrow squares overflow, narrow offsets wrap and narrow totals stop growing."""
        narrow = [each for each in self.space.options(("dtype", EVERY)) if "16" in str(each.value)]
        positive = [each for each in self.space.changes if each.kind == "is all positive"][-1:]
        larger = [
            each for each in self.space.changes if (each.kind, each.value) == ("scale up", 100)
        ]
        yield from map(self.home.with_changes, product(narrow, larger[-1:]))
        stalling = [[each, *positive] for each in narrow if each not in self._unfit] or [positive]
        for length, options in ((_LONG, [[]]), (_MIDDLING, stalling)):
            for changes in options:
                for at, each in enumerate(self.space.dimensions):
                    if variation := self._longest(at, min(length, each.longest - each.step)):
                        yield variation.with_changes(changes)

    def _longest(self, at: int, size: int) -> Variation | None:
        """A multiple of whatever the sizes that have passed are multiples of."""
        step = math.gcd(self.home.sizes[at], *self._passing[at,])
        while size > 2 * self.home.sizes[at]:
            if variation := self._with_size((at,), (size | 1) // step * step, _MOST):
                return variation
            size = size * 3 // 4
        return None

    def _huge(self) -> Iterator[Variation]:
        huge = (each for each in self.space.changes if each.way == "offsets")
        return (self._awkward.with_changes([each]) for each in huge)

    def _mixtures(self) -> Iterator[Variation]:
        choose, ways = self._random.choice, defaultdict(list)
        for change in self.space.changes:
            if not change.doubt and change.way != "offsets":
                ways[change.way].append(change)
        # Scalars meet each other in the kernel's branches, so two may come at once.
        names = [*ways, *(each for each in ("scalars", "optionals") if each in ways)]
        while self.space.dimensions or ways:
            variation = Variation(self.home.sizes, (REDRAWN,), next(self._seeds))
            for group in self._random.sample(list(self._passing), len(self._passing)):
                size = choose([*filter(None, self._passing[group]), variation.sizes[group[0]]])
                is_kept = len(group) > 1 and (not self._passing[group] or choose([True, False]))
                other = variation if is_kept else self.space.settled(variation.resized(group, size))
                variation = other if self.affords(other.sizes, _HOME) else variation
            chosen = self._random.sample(names, min(len(names), choose([0, 1, 2, 2, 3])))
            changes = [
                each
                for each in map(choose, map(ways.__getitem__, chosen))
                if each not in self._unfit
            ]
            yield variation.with_changes(changes + [THOROUGH] * (self._random.random() < 0.04))

    def _near(self, variation: Variation) -> Iterator[Variation]:
        """Stronger and larger, where a small error may become a plain one."""
        for change in variation.changes:
            options = self.space.options(change.knob)
            if change in options[:-1]:
                yield variation.with_changes([options[options.index(change) + 1]])
        for at in sorted(range(len(variation.sizes)), key=lambda at: -variation.sizes[at])[:1]:
            larger = self.space.settled(variation.resized(at, 4 * variation.sizes[at]))
            yield from [larger] * self.affords(larger.sizes, _USUAL)


def _groups(sizes: Sizes) -> list[Group]:
    """Each dimension, and those that are equal in the example: a kernel may insist on that."""
    equals = (tuple(at for at, each in enumerate(sizes) if each == size) for size in sizes)
    joint = [each for each in dict.fromkeys(equals) if len(each) > 1 and sizes[each[0]] > 1]
    pairs = [pair for each in joint if len(each) > 2 for pair in combinations(each, 2)]
    return [*((at,) for at in range(len(sizes))), *joint, *pairs[:3]]


def _in_turn(streams: Iterable[Iterator[Item]]) -> Iterator[Item]:
    """One of each, until all have ended. None is asked before its turn."""
    waiting = deque(streams)
    while waiting:
        for item in islice(waiting[0], 1):
            yield item
            waiting.append(waiting[0])
        waiting.popleft()
