"""Which axes are tied: equal, in a fixed ratio, or multiples of one another.

Axes only grow here, since that keeps every index valid. That the reference takes a longer axis
does not make it free: it may broadcast the others, or ignore the surplus.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice

import torch

from trueport.check.reference.oracle import Oracle
from trueport.check.search.legal.example import BOUND, Example, Place, agree, disturbed
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.integers import Role, is_beyond
from trueport.check.search.space import Dimension, Extent
from trueport.tensors.host import same_bytes, widen

Tie = tuple[Place, ...]  # places of one length that change together

_MOST_SUBSETS = 130  # of the axes of one length
_KEYS = re.compile(r"(?<![a-z])k(ey)?(?=s?(?![a-z])|cache)")
_STEPS = 1, 2, 3, 4, 8, 16, 32, 64, 128


class _Learner:
    def __init__(self, example: Example, facts: Facts) -> None:
        self.example, self.facts = example, facts
        self.roles = {at: each for at, each in facts.contents.items() if isinstance(each, Role)}
        self.lengths = {
            place: size
            for place, size in example.lengths.items()
            if place[0] not in facts.longest_of
        }
        self.lengths |= {(at, BOUND): each.bound for at, each in self.roles.items() if each.covers}

    def ask(self, lengths: Mapping[Place, int]) -> Oracle | None:
        drawn = self.facts.draw(self.example, lengths)
        return self.example.ask(self.facts.with_longest(self.example, drawn, lengths))

    def doubled(
        self, places: Sequence[Place], with_surplus: Collection[Place] = ()
    ) -> dict[Place, int]:
        return {each: 2 * self.lengths[each] - (each in with_surplus) for each in places}

    def ties(self) -> Iterator[Tie]:
        groups: dict[int, list[Place]] = defaultdict(list)
        for place, size in self.lengths.items():
            groups[size].append(place)
        for size, group in groups.items():
            if size == 1:
                yield from self._single_axes(group)
            elif size:
                yield from self._split(group)

    def _split(self, group: list[Place]) -> Iterator[Tie]:
        """The smallest sets of equal axes that can grow without the others."""
        atoms, found = self._atoms(group), []
        is_ambiguous = any(
            isinstance(owner, str) and self.is_ignored((owner, at)) for owner, at in group
        )
        if self.example.is_own_reference or is_ambiguous:
            atoms = [tuple(group)]
        for subset in _subsets(atoms):
            places = tuple(place for atom in subset for place in atom)
            if set(subset) < set(atoms) and self._is_free(places):
                found.append(places)
                atoms = [atom for atom in atoms if atom not in subset]
        rest = tuple(place for atom in atoms for place in atom)
        # What is left and changes nothing, such as a workspace, must keep up with the others.
        if found and _has_axis(rest) and self.ask(self.doubled(rest)) and not self._is_free(rest):
            found, rest = [], tuple(group)
        yield from filter(_has_axis, (*found, rest))

    def _atoms(self, group: list[Place]) -> list[Tie]:
        """Offsets end where the axes end that they share out, and each key has its value."""
        atoms: list[Tie] = [(each,) for each in group]
        bonds = [{(at, BOUND), *role.covers} for at, role in self.roles.items() if role.covers]
        for bond in (*bonds, *self._keys_and_values(), *self._side_by_side):
            if members := [atom for atom in atoms if bond & set(atom)]:
                atoms = [sum(members, ()), *(atom for atom in atoms if atom not in members)]
        return atoms

    def _keys_and_values(self) -> Iterator[set[Place]]:
        """References of attention take more heads or longer pages for one than for the other."""
        slots, tensors = self.example.slots, self.example.tensors
        for name, keys in slots.items():
            twin = _KEYS.sub(lambda found: "value" if found[1] else "v", name)
            if (values := slots.get(twin, keys)) != keys and tensors[keys].dim() == tensors[
                values
            ].dim():
                for axis in range(tensors[keys].dim() - 1):
                    yield {(keys, axis), (values, axis)}

    @cached_property
    def _side_by_side(self) -> list[set[Place]]:
        """Tensors that never meet, as queries and keys in a rotation, still share their batch."""
        example, outputs = self.example, self.example.baseline.outputs
        if len(outputs) < 2:
            return []
        tensors, reached = example.tensors, {}
        for slot in (each for each in example.inputs if tensors[each].dim() > 2):
            if other := example.ask(example.with_tensors({slot: next(disturbed(tensors[slot]))})):
                alike = {key for key in outputs if key in other.outputs}
                reached[slot] = {x for x in alike if not same_bytes(outputs[x], other.outputs[x])}
        return [
            {(one, 0), (other, 0)}
            for one, other in combinations(filter(reached.get, reached), 2)
            if tensors[one].dim() == tensors[other].dim() and not reached[one] & reached[other]
        ]

    def _is_free(self, places: Tie) -> bool:
        """Whether the reference takes them longer, and reads what was added."""
        lengths = self.doubled(places)
        if not _has_axis(places) or not (answer := self.ask(lengths)):
            return False
        before = [each.shape for each in self.example.answer.outputs.values()]
        has_grown = before != [each.shape for each in answer.outputs.values()]
        # A result that takes its shape from a tensor may grow, and get nothing but zeros.
        if has_grown and not _ends_in_zeros(answer, before):
            return True
        drawn = self.facts.with_longest(
            self.example, self.facts.draw(self.example, lengths), lengths
        )
        for slot, axis in places:
            if isinstance(slot, int) and axis != BOUND:
                tensor, size = drawn.tensors[slot].clone(), self.lengths[slot, axis]
                added = tensor.narrow(axis, size, size)
                added.copy_(list(disturbed(added))[-1])
                other = self.example.ask(self.example.with_tensors({slot: tensor}, drawn))
                if not other or not agree(other, answer):
                    return True
        return any(self.bounds(slot, lengths) for slot in self.roles)

    def bounds(self, slot: int, lengths: Mapping[Place, int]) -> bool:
        """Whether longer axes leave room for larger values in a tensor of indices or lengths."""
        role = self.roles[slot]
        if role.kind not in ("indices", "lengths"):
            return False
        drawn = self.facts.draw(self.example, lengths)
        if not self.example.ask(drawn):
            return False
        return not is_beyond(self.example, drawn, slot, role.bound)

    def _single_axes(self, group: list[Place]) -> Iterator[Tie]:
        """An axis of 1 may be there to broadcast. Only those of the largest tensor may grow."""
        tensors = self.example.tensors
        slots = [slot for slot in self.example.inputs if not self.example.operands[slot].is_weight]
        main = max(slots, key=lambda slot: tensors[slot].numel(), default=0)

        def is_like_main(slot: int) -> bool:
            shape, whole = tensors[slot].shape, tensors[main].shape
            is_per_row = len(shape) > 1 and shape == whole[: len(shape)]  # as a gate is
            return is_per_row or [size > 1 for size in shape] == [size > 1 for size in whole]

        for axis in [axis for slot, axis in group if slot == main and tensors[main].numel() > 1]:
            alike = [(at, axis) for at, _ in group if (at, axis) in group and is_like_main(int(at))]
            others = [(each,) for each in group if each[0] != main and each not in alike]
            options = (sum(more, tuple(dict.fromkeys(alike))) for more in [(), *_subsets(others)])
            for places in islice(options, 16):
                if self._is_free(places) and self.ask(dict.fromkeys(places, 3)):
                    group = [each for each in group if each not in places]
                    yield places
                    break

    def is_ignored(self, place: Place) -> bool:
        """An integer that only the kernel reads must be telling it of the tensors."""
        other = self.ask({place: self.lengths[place] // 2})
        return bool(other and agree(other, self.example.baseline))

    def partners(self, tie: Tie, stuck: Sequence[Tie]) -> tuple[Tie, Tie] | None:
        """The places that must grow with a tie, and those among them that have a surplus of 1."""
        others = [each for each in stuck if each != tie]
        for subset in [*islice(_subsets(others), 24), tuple(others)] if others else []:
            places = sum(subset, ())
            longer = tuple(
                each for each in places if self.lengths[each] == self.lengths[tie[0]] + 1
            )
            for surplus in dict.fromkeys([(), longer]):
                if self.ask(self.doubled(tie + places, surplus)):
                    return places, surplus
        return None


def learn_dimensions(example: Example, facts: Facts, pinned: Collection[Place]) -> None:
    """Fills in the dimensions of `facts.space`, and `facts.extents`."""
    learner = _Learner(example, facts)
    lengths = learner.lengths
    ties = sorted(learner.ties(), key=lambda tie: lengths[tie[0]])
    free = [tie for tie in ties if learner.ask(learner.doubled(tie))]
    scalars = [
        (each,)
        for each in lengths
        if not any(each in tie for tie in ties) and isinstance(each[0], str)
    ]
    stuck = [tie for tie in ties if tie not in free]
    moves: dict[Tie, tuple[Tie, Tie]] = dict.fromkeys(free, ((), ()))
    for tie in stuck:
        if not any(tie[0] in followers for followers, _ in moves.values()):
            if found := learner.partners(tie, stuck + scalars):
                moves[tie] = found
            elif any(learner.ask(learner.doubled(tie + other)) for other in free):
                moves[tie] = (), ()
    order = [place for place in lengths if place[1] != BOUND]
    heads = {tie: min((each for each in tie if each in order), key=order.index) for tie in moves}
    kept = sorted(
        (tie for tie in moves if not set(pinned) & {*tie, *moves[tie][0]}),
        key=lambda tie: order.index(heads[tie]),
    )
    extents = {place: Extent(size) for place, size in lengths.items()}
    for at, tie in enumerate(kept):
        followers, surplus = moves[tie]
        for place in (*tie, *followers):
            old = extents[place]
            extents[place] = Extent(old.example, (*old.dimensions, at), int(place in surplus))
    for (place,) in scalars:
        if not extents[place].dimensions and place not in pinned and learner.is_ignored(place):
            extents[place] = _as_product(example, extents, lengths[place])
    facts.extents = {place: each for place, each in extents.items() if each.dimensions}
    dimensions = [Dimension(example.label(heads[tie]), lengths[tie[0]]) for tie in kept]
    facts.space = replace(facts.space, dimensions=tuple(dimensions))
    _learn_bounds(learner)
    facts.space = replace(facts.space, dimensions=_with_steps(learner, dimensions))


def _as_product(example: Example, extents: Mapping[Place, Extent], number: int) -> Extent:
    """A count of elements, or a stride."""
    for slot, tensor in enumerate(example.tensors):
        for start, stop in combinations(range(tensor.dim() + 1), 2):
            if math.prod(tensor.shape[start:stop]) == number and (slot, start) in extents:
                axes = [extents[slot, axis] for axis in range(start, stop)]
                return Extent(number, sum((each.dimensions for each in axes), ()))
    return Extent(number)


def _learn_bounds(learner: _Learner) -> None:
    facts = learner.facts
    sizes = facts.space.example
    for slot, role in learner.roles.items():
        if role.kind in ("indices", "lengths"):
            moving = [
                at
                for at, size in enumerate(sizes)
                if learner.bounds(slot, facts.lengths((*sizes[:at], 2 * size, *sizes[at + 1 :])))
            ]
            if not moving:  # a shorter axis must not strand it, whichever that is
                moving = [at for at, size in enumerate(sizes) if size == role.bound][:1]
            facts.extents[slot, BOUND] = Extent(role.bound, tuple(moving))


def _with_steps(learner: _Learner, dimensions: Sequence[Dimension]) -> tuple[Dimension, ...]:
    facts = learner.facts

    def takes(others: Mapping[int, int]) -> bool:
        sizes = tuple(others.get(at, each.size) for at, each in enumerate(dimensions))
        is_whole = all(
            (each.example - each.surplus)
            * math.prod(sizes[at] for at in each.dimensions)
            % math.prod(dimensions[at].size for at in each.dimensions)
            == 0
            for each in facts.extents.values()
        )
        return is_whole and learner.ask(facts.lengths(sizes)) is not None

    found = list(dimensions)
    for at, each in enumerate(dimensions):
        size = each.size
        if takes({at: size + 1}) and takes({at: 4 * size + 1} if size < 256 else {}):
            continue
        outer = [
            (to, other.size)
            for to, other in enumerate(dimensions)
            if to != at and other.size >= size
        ]
        is_multiple = all(takes({at: factor * size}) for factor in (3, 5))
        for to, other in [] if is_multiple else outer:
            if takes({at: 4 * size + 1, to: -(-(4 * size + 1) * other // size)}):
                is_factor = other % size == 0 and not takes({to: other + 1})
                found[at] = replace(each, divides=to) if is_factor else replace(each, within=to)
                break
        else:
            steps = (step for step in _STEPS if size % step == 0 and takes({at: size + step}))
            found[at] = replace(each, step=next(steps, size))
    multiples = {each.divides for each in found}
    return tuple(
        replace(each, step=1) if at in multiples else each for at, each in enumerate(found)
    )


def _subsets(atoms: Sequence[Tie]) -> Iterator[tuple[Tie, ...]]:
    """The smallest first. Of many atoms: also those that are the same axis of their tensors."""
    every = (each for count in range(1, len(atoms) + 1) for each in combinations(atoms, count))
    yield from islice(every, _MOST_SUBSETS)
    if 2 ** len(atoms) > _MOST_SUBSETS:
        for axis in sorted({atom[0][1] for atom in atoms}):
            yield tuple(atom for atom in atoms if atom[0][1] == axis)


def _ends_in_zeros(answer: Oracle, before: Sequence[torch.Size]) -> bool:
    return any(
        size > old and not widen(each).narrow(axis, old, size - old).any()
        for each, shape in zip(answer.outputs.values(), before, strict=False)
        for axis, (size, old) in enumerate(zip(each.shape, shape, strict=False))
    )


def _has_axis(places: Tie) -> bool:
    return any(isinstance(owner, int) and axis != BOUND for owner, axis in places)
