"""From one failing input to the condition under which the kernel fails, and the smallest input."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trueport.check.search.plan import Plan
from trueport.check.search.rules import Clause, Rule, Verdicts, fit, roundest
from trueport.check.search.space import EVERY, REDRAWN, THOROUGH, Change, Sizes, Variation, multiple
from trueport.check.search.tester import WRONG_OUTPUT, Result, Tester

# Faults in tails need a size just past a block, so those are tried beside the powers of two.
_LADDER = sorted({2**power + more for power in range(18) for more in (0, 1)})
_MOST_TRIES = {"timeout": 4, "crash": 150}  # each costs a process
_USUAL_TRIES = 400
_MOST_ELEMENTS = 1 << 19
_ROUNDS = 24
_LONG = 256
_FEW = 8  # a failure that needs no more along an axis only needs some data


@dataclass(frozen=True)
class Setting:
    """What a knob does to the failure, with all else as it is."""

    wrong: tuple[Change, ...]
    right: tuple[Change, ...]


@dataclass(frozen=True)
class Condition:
    symptom: str
    witness: Variation  # it differs from the example as little as the failure allows
    settings: tuple[Setting, ...]
    rule: Rule
    verdicts: Verdicts
    roots: frozenset[str]  # the ways, scalars and dimensions that it is about

    def doubt(self) -> str:
        """Why the inputs that meet it may not be legal."""
        # A total that stalls is the kernel's own doing, in whichever dtype it was meant to run.
        is_long = any((each.least or 0) > _LONG for each in self.rule.clauses)
        for change in (each for each in self.witness.changes if each.doubt):
            if not (change.kind == "dtype" and is_long and self.symptom == WRONG_OUTPUT):
                return change.doubt
        is_empty = self.symptom == "wrong-metadata" and 0 in self.witness.sizes
        return "libraries disagree on the shapes that empty tensors give" * is_empty

    @property
    def needs_luck(self) -> bool:
        """Whether it takes many short rows, among which some have odd values by chance."""
        clauses = self.rule.clauses
        is_short = any(1 < (each.most or each.only or 0) < _FEW for each in clauses)
        return is_short and any((each.least or 0) > _FEW for each in clauses)

    def covers(self, variation: Variation) -> bool:
        knobs = {each.knob for each in variation.changes}
        is_set = all(each.wrong[0].knob in knobs for each in self.settings)
        return is_set and self.rule.holds(variation.sizes)


class Reduction:
    def __init__(self, tester: Tester, plan: Plan, failure: Result, symptom: str) -> None:
        self._tester, self._plan, self._symptom = tester, plan, symptom
        self._space, self._current = plan.space, failure.variation.with_changes(failure.implied)
        self._tries_left = _MOST_TRIES.get(symptom, _USUAL_TRIES)
        if "offsets" in self._current.ways:  # each try is slow, and the tensor stays as huge
            self._tries_left = 0
        self._seen = {self._current: failure}

    def condition(self) -> Condition:
        home = self._plan.home.sizes
        # Other sizes bring other offsets and lengths, which may be all that it takes.
        redraws = [[], *([each] for each in self._space.changes if each.kind == "redrawn")]
        for _ in range(2):
            at_home = replace(self._current, sizes=home)
            plainer = (at_home.without([REDRAWN]).with_changes(each) for each in redraws)
            any(map(self._adopt, [*plainer, at_home]))
            for change in self._current.changes:
                self._adopt(self._current.without([change]))
            for at, size in enumerate(home):
                self._adopt(self._current.resized(at, size))
        implied = self._seen[self._current].implied
        changes = [each for each in self._current.changes if each.way and each not in implied]
        settings = tuple(map(self._setting, changes))
        suspects = [at for at, size in enumerate(home) if size != self._current.sizes[at]]
        if any(each.doubt for each in self._current.changes) and not suspects:
            self._tries_left = 0  # it will only be a warning
        for at in suspects:
            self._shrink(at, 2 * (self._current.sizes[at] > 1), Rule())
        # With no change either, it is the example that fails, and any dimension may be why.
        suspects = suspects or [at for at in range(len(home)) if not changes or self._needs(at)]
        if not changes and THOROUGH in self._current.changes and self._current.sizes == home:
            suspects = []  # a probe has named the condition
        rule, verdicts = self._rule(suspects) if suspects else (Rule(), {})
        roots = {each.target if each.way == "scalars" else each.way for each in changes}
        if suspects and not changes and redraws[1:]:
            roots.add("integers")
        roots |= {self._space.dimensions[at].name for at in rule.dimensions}
        return Condition(self._symptom, self._current, settings, rule, verdicts, frozenset(roots))

    def smallest(self, condition: Condition) -> Variation:
        sizes = self._current.sizes
        for at in sorted(range(len(sizes)), key=lambda at: -sizes[at]) * 2:
            self._shrink(at, 1, condition.rule)
        return self._current

    def alike(self) -> list[Result]:
        """Those that were tried with the changes that the failure needs, at whatever sizes."""
        changes = self._current.changes
        return [result for each, result in self._seen.items() if each.changes == changes]

    def _fails(self, variation: Variation) -> bool | None:
        """None if it says nothing: it was refused, is not legal, or cannot be afforded."""
        variation = self._space.settled(variation)
        if variation not in self._seen:
            is_smaller = all(map(int.__le__, variation.sizes, self._current.sizes))
            is_affordable = is_smaller or self._plan.affords(variation.sizes, _MOST_ELEMENTS)
            if self._tries_left <= 0 or not is_affordable:
                return None
            self._tries_left -= 1
            self._seen[variation] = self._tester.run(variation, is_hasty=True)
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
            rest, deed = self._current.without([change]), (change.kind, change.value)
            alone = (each for each in self._space.changes if (each.kind, each.value) == deed)
            change = next((e for e in alone if self._adopt(rest.with_changes([e]))), change)
        base, options = self._current, self._space.options(change.knob)
        verdicts = {each: self._fails(base.with_changes([each])) for each in options}
        wrong = [each for each in options if verdicts[each] and not each.doubt] or [change]
        self._adopt(base.with_changes(wrong[:1]))
        return Setting(tuple(wrong), tuple(each for each in options if verdicts[each] is False))

    def _needs(self, at: int) -> bool:
        """Whether the example's own size is part of the condition."""
        size = self._current.sizes[at]
        return size > _FEW and self._fails(self._current.resized(at, _FEW)) is False

    def _shrink(self, at: int, least: int, rule: Rule) -> None:
        step, size = self._space.dimensions[at].step, self._current.sizes[at]
        for smaller in dict.fromkeys(multiple(each, step) for each in _LADDER if each >= least):
            variation = self._space.settled(self._current.resized(at, smaller))
            if smaller >= size or (rule.holds(variation.sizes) and self._adopt(variation)):
                return

    def _rule(self, suspects: list[int]) -> tuple[Rule, Verdicts]:
        """Each dimension alone; then near the bounds of the best rule so far; then at random."""
        witness, chance = self._current, random.Random(0)
        for at in range(len(witness.sizes)):
            for size in self._along(at, suspects):
                self._fails(witness.resized(at, size))
            for other in (each for each in suspects if each != at):
                for size in (5, witness.sizes[at] + 3):
                    self._fails(witness.resized((at, other), size))
        confirmations = 0
        for turn in range(_ROUNDS):
            rule = fit(self._space, before := self._verdicts(suspects))
            near = [each for clause in rule.clauses for each in self._between(rule, clause, before)]
            far = [*self._challenges(rule, before), *(self._any(before, chance) for _ in range(6))]
            for variation in near or far:
                self._fails(variation)
            new = self._verdicts(suspects).items() - before.items()
            is_confirmed = all(rule.holds(sizes) == fails for sizes, fails in new)
            confirmations = (confirmations + (not near)) * is_confirmed
            if confirmations > 1 or (not near and turn > _ROUNDS // 2):
                break
        return fit(self._space, verdicts := self._verdicts(suspects)), verdicts

    def _verdicts(self, suspects: list[int]) -> Verdicts:
        alike = [each for each in self._seen if each.changes == self._current.changes]
        verdicts = {each.sizes: self._fails(each) for each in alike}

        # With one element to an axis, most kernels are right for want of anything to get wrong.
        def is_telling(sizes: Sizes) -> bool:
            return all(size > 1 or at in suspects for at, size in enumerate(sizes))

        return {
            sizes: fails
            for sizes, fails in verdicts.items()
            if fails or (fails is False and is_telling(sizes))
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

    def _between(self, rule: Rule, clause: Clause, verdicts: Verdicts) -> Iterator[Variation]:
        """An input that would narrow the gap between a bound and the nearest passing size."""
        bound, passing = clause.least or clause.most, rule.nearest_passing(clause, verdicts)
        if bound is None or passing is None or self._tries_left <= 0:
            return
        low, high = sorted([bound, passing])
        rest, quantity = rule.without(clause), clause.quantity
        sizes = next(each for each in verdicts if verdicts[each] and quantity.of(each) == bound)
        edge, at = (
            replace(self._current, sizes=sizes),
            max(quantity.dimensions, key=sizes.__getitem__),
        )
        for goal in (roundest(low, high), (low + high) // 2):
            middle = sizes[at] * goal // bound
            for size in (middle, middle + 1, middle - 1, middle + 2):
                variation = self._space.settled(edge.resized(at, size))
                is_inside = low < quantity.of(variation.sizes) < high
                if is_inside and rest.holds(variation.sizes) and variation not in self._seen:
                    yield variation
                    return

    def _challenges(self, rule: Rule, verdicts: Verdicts) -> Iterator[Variation]:
        """Inputs that pass by one clause alone, with a size changed that it does not mention."""
        for clause in rule.clauses:
            excused, is_floor = rule.excused_by(clause, verdicts), clause.least is not None
            # Just short of a bound, any other size that counts towards it tips the verdict.
            nearest = sorted(excused, key=clause.quantity.of)[-1:] * is_floor
            for sizes in (*excused[:2], *nearest):
                for at in set(range(len(sizes))) - Rule((clause,)).dimensions:
                    yield replace(self._current, sizes=sizes).resized(at, sizes[at] + 1)

    def _any(self, verdicts: Verdicts, chance: random.Random) -> Variation:
        """An input of either verdict, with one or two of its sizes changed."""
        fails = chance.choice(sorted({*verdicts.values()}))
        sizes = chance.choice([each for each in verdicts if verdicts[each] == fails])
        variation = replace(self._current, sizes=sizes)
        for at in chance.choices(range(len(sizes)), k=chance.choice([1, 2])):
            size = chance.randint(max(2, sizes[at] // 2), sizes[at] * 3 // 2 + 4)
            variation = variation.resized(at, size)
        return variation
