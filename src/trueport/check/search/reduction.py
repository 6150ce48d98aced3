"""From one failing input to the condition under which the kernel fails, and the smallest input."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from trueport.check.search.plan import Plan
from trueport.check.search.rules import Clause, Rule, fit, roundest
from trueport.check.search.space import EVERY, REDRAWN, THOROUGH, Change, Sizes, Variation, multiple
from trueport.check.search.tester import Result, Tester

# Faults in tails need a size just past a block, so those are tried beside the powers of two.
_LADDER = sorted({2**power + more for power in range(18) for more in (0, 1)})
_MOST_TRIES = {"timeout": 4, "crash": 120}  # each costs a process
_USUAL_TRIES = 400
_MOST_ELEMENTS = 1 << 20
_ROUNDS = 24


@dataclass(frozen=True)
class Setting:
    """What a knob does to the failure, with all else as it is."""

    wrong: tuple[Change, ...]
    right: tuple[Change, ...]


@dataclass(frozen=True)
class Condition:
    symptom: str
    smallest: Result
    settings: tuple[Setting, ...] = ()
    rule: Rule = field(default_factory=Rule)
    witness: Sizes = ()  # that differ from the example's as little as the failure allows
    verdicts: dict[Sizes, bool] = field(default_factory=dict)  # true for the failing sizes

    def covers(self, variation: Variation) -> bool:
        knobs = {each.knob for each in variation.changes}
        is_set = all(each.wrong[0].knob in knobs for each in self.settings)
        return is_set and self.rule.holds(variation.sizes)


class Reduction:
    def __init__(self, tester: Tester, plan: Plan, failure: Result, symptom: str) -> None:
        self._tester, self._plan, self._symptom = tester, plan, symptom
        self._space, self._current = plan.space, failure.variation.with_changes(failure.implied)
        self._tries_left = _MOST_TRIES.get(symptom, _USUAL_TRIES)
        self._seen = {self._current: failure}

    def simplified(self) -> Variation:
        """With only the changes and the sizes that the failure needs."""
        for _ in range(2):
            self._adopt(replace(self._current, sizes=self._plan.home.sizes))
            for change in self._current.changes:
                self._adopt(self._current.without([change]))
            for at, size in enumerate(self._plan.home.sizes):
                self._adopt(self._current.resized(at, size))
        return self._current

    def condition(self) -> Condition:
        self.simplified()
        changes = [each for each in self._current.changes if each not in (THOROUGH, REDRAWN)]
        implied = self._seen[self._current].implied
        settings = tuple(self._setting(each) for each in changes if each not in implied)
        moved = [
            at for at, size in enumerate(self._plan.home.sizes) if size != self._current.sizes[at]
        ]
        # With no change either, it is the example that fails, and any dimension may be why.
        suspects = moved or list(range(len(self._current.sizes))) * (not changes)
        for at in moved:
            self._shrink(at, least=2 * (self._current.sizes[at] > 1))
        witness = self._current
        rule, verdicts = self._rule(suspects) if suspects else (Rule(), {})
        for at in sorted(range(len(witness.sizes)), key=lambda at: -witness.sizes[at]) * 2:
            self._shrink(at)
        smallest = self._seen[self._current]
        return Condition(self._symptom, smallest, settings, rule, witness.sizes, verdicts)

    def _fails(self, variation: Variation) -> bool | None:
        """None if it says nothing: it was refused, is not legal, or cannot be afforded."""
        variation = self._space.settled(variation)
        if variation not in self._seen:
            is_smaller = all(map(int.__le__, variation.sizes, self._current.sizes))
            if self._tries_left <= 0 or not (
                is_smaller or self._plan.affords(variation.sizes, _MOST_ELEMENTS)
            ):
                return None
            self._tries_left -= 1
            self._seen[variation] = self._tester.run(variation)
        result = self._seen[variation]
        if result.error_with(self._symptom):
            return True
        return False if result.verdict == "passed" and not result.is_suspicious else None

    def _adopt(self, variation: Variation) -> bool:
        if fails := bool(self._fails(variation)):
            self._current = self._space.settled(variation)
        return fails

    def _setting(self, change: Change) -> Setting:
        """Also takes the mildest value that fails, and one argument in place of all."""
        if change.target == EVERY and change.kind != "dtype":
            alone = (
                e for e in self._space.changes if (e.kind, e.value) == (change.kind, change.value)
            )
            rest = self._current.without([change])
            change = next((e for e in alone if self._adopt(rest.with_changes([e]))), change)
        base, options = self._current, self._space.options(change.knob) or [change]
        verdicts = {each: self._fails(base.with_changes([each])) for each in options}
        wrong = [each for each in options if verdicts[each] and each.doubt in ("", change.doubt)]
        wrong = [each for each in wrong if not each.doubt] or wrong or [change]
        self._adopt(base.with_changes(wrong[:1]))
        return Setting(tuple(wrong), tuple(each for each in options if verdicts[each] is False))

    def _shrink(self, at: int, least: int = 1) -> None:
        smaller = (each for each in _LADDER if least <= each < self._current.sizes[at])
        step = self._space.dimensions[at].step
        for size in dict.fromkeys(multiple(each, step) for each in smaller):
            if self._adopt(self._current.resized(at, size)):
                return

    def _rule(self, suspects: list[int]) -> tuple[Rule, dict[Sizes, bool]]:
        """Each dimension alone; then near the bounds of the best rule so far; then at random."""
        witness, chance = self._current, random.Random(0)
        for at in range(len(witness.sizes)):
            for size in self._along(at, suspects):
                self._fails(witness.resized(at, size))
        for turn in range(_ROUNDS):
            rule = fit(self._space, verdicts := self._verdicts(suspects))
            near = [
                each for clause in rule.clauses for each in self._between(rule, clause, verdicts)
            ]
            for variation in near or [self._any(verdicts, chance) for _ in range(12)]:
                self._fails(variation)
            after = self._verdicts(suspects)
            if not near and (
                turn > 8 or all(rule.holds(s) == after[s] for s in after.keys() - verdicts)
            ):
                break
        return fit(self._space, verdicts := self._verdicts(suspects)), verdicts

    def _verdicts(self, suspects: list[int]) -> dict[Sizes, bool]:
        alike = [each for each in self._seen if each.changes == self._current.changes]
        verdicts = {each.sizes: self._fails(each) for each in alike}
        # With one element to an axis, most kernels are right for want of anything to get wrong.
        return {
            sizes: fails
            for sizes, fails in verdicts.items()
            if fails
            or (fails is False and all(n > 1 or at in suspects for at, n in enumerate(sizes)))
        }

    def _along(self, at: int, suspects: list[int]) -> list[int]:
        sizes = self._current.sizes
        size, others = sizes[at], [sizes[each] for each in suspects if each != at]
        near = [2, size // 2, size + 1, 2 * size + 1, 3 * size, *others, *(n + 1 for n in others)]
        if at in suspects:
            blocks = [2**power for power in range(17) if 2**power <= max(2 * size, 128)]
            # An odd multiple of a block is a multiple of no larger one.
            near += [(size // each + 1 | 1) * each for each in blocks]
            near += [1, 3, size - 1, size + 2, *blocks[-4:], 2 * blocks[-1], 2 * blocks[-1] + 1]
        return [each for each in near if each > 0]

    def _between(
        self, rule: Rule, clause: Clause, verdicts: dict[Sizes, bool]
    ) -> Iterator[Variation]:
        """An input that would narrow the gap between a bound and the nearest passing size."""
        bound, passing = clause.least or clause.most, rule.nearest_passing(clause, verdicts)
        if bound is None or passing is None or abs(bound - passing) < 2:
            return
        low, high = sorted([bound, passing])
        rest, quantity = rule.without(clause), clause.quantity
        edge = next(sizes for sizes in verdicts if verdicts[sizes] and quantity.of(sizes) == bound)
        at = max(quantity.dimensions, key=lambda each: edge[each])
        round_one = roundest(low, high)
        for goal in (round_one, (low + high) // 2):
            middle = edge[at] * goal // max(bound, 1)
            for size in (middle, middle + 1, middle - 1, middle + 2):
                variation = self._space.settled(
                    replace(self._current, sizes=edge).resized(at, size)
                )
                is_inside = low < quantity.of(variation.sizes) < high
                if is_inside and rest.holds(variation.sizes) and variation not in self._seen:
                    yield from [variation] * (self._tries_left > 0)
                    return

    def _any(self, verdicts: dict[Sizes, bool], chance: random.Random) -> Variation:
        """A failing input with two of its sizes changed."""
        sizes = chance.choice([each for each in verdicts if verdicts[each]])
        variation = replace(self._current, sizes=sizes)
        for at in chance.choices(range(len(sizes)), k=2):
            variation = variation.resized(
                at, chance.randint(max(2, sizes[at] // 2), 2 * sizes[at] + 8)
            )
        return variation
