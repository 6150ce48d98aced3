"""From an example to the facts about it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trueport.check.problem import OfTensors
from trueport.check.search.legal.cutting import cut_down, find_cut
from trueport.check.search.legal.dimensions import learn_dimensions
from trueport.check.search.legal.example import BOUND, Example, Place, agree, disturbed
from trueport.check.search.legal.facts import Contents, Facts, longest_segment
from trueport.check.search.legal.floats import Domain
from trueport.check.search.legal.integers import Role, role_of
from trueport.check.search.legal.masks import Mask
from trueport.check.search.legal.work import with_limits
from trueport.check.search.space import Extent, Space
from trueport.check.settings import ExploreSettings, Settings
from trueport.errors import InputError
from trueport.tensors.host import is_inexact, signature

HUGE = 1 << 31  # elements

_WORK_PER_INPUT = 30_000  # of the budget, that one long input may take
_AXIS = re.compile(r"(.+)\.shape\[(-?\d{1,3})\]")
_LONGEST = re.compile(r"max|longest", re.IGNORECASE)


def learn_facts(example: Example, settings: Settings, is_wanted: bool) -> Facts:
    """Raises InputError for a pin that names nothing."""
    own = settings if isinstance(settings, ExploreSettings) else ExploreSettings()
    pins, most_work = own.pin, _WORK_PER_INPUT * max(settings.budget, 20)
    fixed = {place for pin in pins for place in pinned_places(example, pin)}
    fingerprint = " ".join([*example.callee_names, *map(signature, example.tensors)])
    if not is_wanted:
        return Facts({}, space=Space(fingerprint=fingerprint))
    if example.is_own_reference and _only_allocates(example):
        return Facts(
            {}, space=Space(remarks=("its results are undefined",), fingerprint=fingerprint)
        )
    example = cut_down(example, cut := find_cut(example, fixed))
    contents = {slot: _contents(example, slot) for slot in range(len(example.tensors))}
    facts = Facts(
        contents, frozenset(pins), cut=cut, huge=HUGE * own.huge, most_memory=settings.max_memory
    )
    unread = {slot for _, slot, _ in facts.free(example) if not example.is_read(slot)}
    # Such as a transposed copy, or sums made ahead: nothing shows how to keep it true.
    derived = [slot for slot in sorted(unread) if example.is_read_by_kernel(slot)]
    derived = [slot for slot in derived if slot not in example.problem.scratch]
    if derived:
        name = example.operands[derived[0]].name
        facts.remark(f"the tensors stay as they are, since only the kernel reads `{name}`")
        facts.pinned |= {each.name for each in example.operands}
        fixed |= example.lengths.keys()
    if any(isinstance(each, OfTensors) for each in example.problem.callees):
        facts.remark("only values were varied, since a plugin makes the call")
        facts.pinned |= {name for name in example.values if not example.slots_of(name)}
        fixed |= example.lengths.keys()
    fixed |= {place for place in example.lengths if place[0] in example.sharing.slots}
    facts.unread, facts.longest_of = frozenset(unread), dict(_longest(example, facts))
    learn_dimensions(example, facts, fixed)
    facts.overwritten = frozenset(slot for slot in contents if _overwrites(example, facts, slot))
    shapes = {
        example.operands[slot].name: tuple(
            facts.extents.get((slot, axis), Extent(size)) for axis, size in enumerate(tensor.shape)
        )
        for slot, tensor in enumerate(example.tensors)
        if not example.operands[slot].is_weight
    }
    facts.space = replace(facts.space, shapes=shapes, fingerprint=fingerprint)
    facts.space = replace(facts.space, dimensions=with_limits(example, facts, most_work))
    return facts


def pinned_places(example: Example, pin: str) -> list[Place]:
    """Raises InputError if the pin names nothing."""
    if (axis := _AXIS.fullmatch(pin)) and axis[1] in example.slots:
        slot, at = example.slots[axis[1]], int(axis[2])
        if not -(rank := example.tensors[slot].dim()) <= at < rank:
            raise InputError(f"pin {pin}: {axis[1]} is {signature(example.tensors[slot])}")
        return [(slot, at % rank)]
    known = dict.fromkeys([*example.values, *example.slots])
    if pin not in known:
        raise InputError(
            f"pin {pin}: name an axis, as in x.shape[1], or one of {', '.join(known) or 'nothing'}"
        )
    slots = [at for at, each in enumerate(example.operands) if pin in (each.name, each.argument)]
    places = [place for place in example.lengths if place[0] in (pin, *slots)]
    return [*places, *((slot, BOUND) for slot in slots)]


def _only_allocates(example: Example) -> bool:
    answer = example.answer
    undefined = [answer.nondeterminism.undefined(key) for key in answer.outputs]
    destinations = {slot for slot, each in enumerate(example.operands) if each.is_destination}
    return bool(destinations - answer.written) or any(e.numel() and e.all() for e in undefined)


def _contents(example: Example, slot: int) -> Contents:
    tensor = example.tensors[slot]
    if example.operands[slot].is_weight:
        return Domain()
    if (mask := Mask.of(tensor)) and not Role.is_named(example.operands[slot].name):
        return mask
    if is_inexact(tensor):
        return Domain.of(tensor)
    return role_of(example, slot) if tensor.dtype.itemsize > 1 or not mask else mask


def _longest(example: Example, facts: Facts) -> Iterator[tuple[str, int]]:
    """The parameters such as `max_seqlen`, each with the segments that it describes."""
    segments = {
        slot: longest_segment(role, example.tensors[slot], role.bound)
        for slot, role in facts.contents.items()
        if isinstance(role, Role) and role.kind in ("offsets", "counts", "lengths")
    }
    for name in filter(_LONGEST.search, example.names):
        if type(value := example.values[name]) is int:
            fitting = [slot for slot, longest in segments.items() if longest <= value]
            # Of `cu_seqlens_q` and `cu_seqlens_k`, the one that ends as the parameter does.
            fitting.sort(key=lambda slot: example.operands[slot].name[-1] != name[-1])
            yield from ((name, slot) for slot in fitting[:1])


def _overwrites(example: Example, facts: Facts, slot: int) -> bool:
    """Whether the reference loses a row once its index is repeated, as a store does."""
    role, index = facts.contents[slot], example.tensors[slot]
    if not (isinstance(role, Role) and role.kind == "indices" and role.is_distinct):
        return False
    repeating = example.with_tensors(
        {slot: index.flatten()[:1].expand(index.numel()).view_as(index).clone()}
    )
    if (answer := example.ask(repeating)) is None:
        return True
    own = {facts.extents.get((slot, axis)) for axis in range(index.dim())}
    for (at, axis), extent in facts.extents.items():
        if isinstance(at, int) and extent in own and is_inexact(example.tensors[at]):
            other = example.tensors[at].clone()
            other.select(axis, 0).copy_(list(disturbed(other.select(axis, 0)))[-1])
            before = example.ask(example.with_tensors({at: other}))
            after = example.ask(example.with_tensors({at: other}, repeating))
            if before and after and not agree(before, example.baseline) and agree(after, answer):
                return True
    return False
