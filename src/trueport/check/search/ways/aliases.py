"""One tensor as two arguments, where the reference then gives what it gives for two equal ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from trueport.check.problem import OfTensors
from trueport.check.search.legal.example import Example, nearly_agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.floats import Domain
from trueport.check.search.space import Change, Variation
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.arguments import Arguments, Slot, map_leaves

_MOST_PAIRS = 6  # of two inputs


def options(example: Example, facts: Facts) -> Iterator[Change]:
    if any(isinstance(each, OfTensors) for each in example.problem.callees):
        return  # it takes the tensors by their slots
    written, pairs = example.answer.written, 0
    apart = example.problem.scratch | example.sharing.slots
    slots = [
        slot
        for slot, each in enumerate(example.operands)
        if not (each.is_weight or slot in apart or {each.name, each.argument} & facts.pinned)
    ]
    for slot, other in permutations(slots, 2):
        is_destination = slot not in example.inputs
        if other in written or not (slot in written or (other < slot and pairs < _MOST_PAIRS)):
            continue
        if not is_destination and not _are_alike(facts, slot, other):
            continue
        ties = _ties(example, facts, slot, other)
        if ties is None or (ties and not is_destination and slot in written):
            continue
        name, original = example.operands[slot].name, example.operands[other].name
        change = Change("alias", name, original, f"`{name}` is `{original}`", ties=ties)
        sizes = facts.space.settled(Variation(facts.space.example, (change,))).sizes
        if _is_safe(example, facts.at(example, sizes), slot, other):
            pairs += slot not in written
            yield change


def apply(draft: Draft, change: Change) -> None:
    slot, other = draft.slot(change), draft.example.slots[str(change.value)]
    first, second = draft.tensors[slot], draft.tensors[other]
    require(first.shape == second.shape and first.dtype == second.dtype)
    # Other sizes or scalars may make the reference itself read what it has written.
    require(_is_safe(draft.example, draft.arguments, slot, other))
    draft.arguments = _joined(draft.arguments, slot, other)


def _are_alike(facts: Facts, slot: int, other: int) -> bool:
    first, second = facts.contents[slot], facts.contents[other]
    return isinstance(first, Domain) and first == second


def _ties(
    example: Example, facts: Facts, slot: int, other: int
) -> tuple[tuple[int, int], ...] | None:
    """The dimensions that must be equal for the two to have one shape, if that can be."""
    first, second = example.tensors[slot], example.tensors[other]
    if first.dtype != second.dtype or first.shape != second.shape or not first.dim():
        return None
    ties = []
    for axis in range(first.dim()):
        mine, theirs = facts.extents.get((slot, axis)), facts.extents.get((other, axis))
        if mine and theirs and mine != theirs:
            ties.append((theirs.dimensions[0], mine.dimensions[0]))
    return tuple(ties)


def _joined(arguments: Arguments, slot: int, other: int) -> Arguments:
    named = map_leaves(arguments.named, lambda leaf: Slot(other) if _is(leaf, slot) else leaf)
    return replace(arguments, named=named, needs_gradient={*arguments.needs_gradient} - {slot})


def _is(leaf: object, slot: int) -> bool:
    return isinstance(leaf, Slot) and leaf.index == slot


def _is_safe(example: Example, arguments: Arguments, slot: int, other: int) -> bool:
    apart = example.ask(example.with_tensors({slot: arguments.tensors[other]}, arguments))
    joined = example.ask(_joined(arguments, slot, other))
    if not (apart and joined):
        return False
    return nearly_agree([*joined.outputs.values()], [*apart.outputs.values()])
