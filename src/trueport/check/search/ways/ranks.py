"""One more leading axis, or one fewer, where that means the same to the reference."""

from collections.abc import Iterator

import torch

from trueport.check.search.legal.example import Example, nearly_agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require


def options(example: Example, facts: Facts) -> Iterator[Change]:
    groups: dict[tuple[int, ...], list[int]] = {}
    for slot in range(len(example.tensors)):
        if extent := facts.extents.get((slot, 0)):
            groups.setdefault(extent.dimensions, []).append(slot)
    for slots in list(groups.values())[:1]:
        name = example.operands[slots[0]].name
        for step in (1, -1, 2):
            tensors = {slot: example.tensors[slot][: 1 if step < 0 else None] for slot in slots}
            others = {slot: _with_rank(tensor, step) for slot, tensor in tensors.items()}
            usual, other = (example.ask(example.with_tensors(each)) for each in (tensors, others))
            if not (usual and other and (rank := others[slots[0]].dim())):
                continue
            if nearly_agree([*usual.outputs.values()], [*other.outputs.values()]):
                yield Change("rank", name, rank, f"`{name}` has rank {{}}", "", str(rank - step))


def apply(draft: Draft, change: Change) -> None:
    assert isinstance(change.value, int)
    extents, first = draft.facts.extents, draft.slot(change)
    step = change.value - draft.tensors[first].dim()
    require(not draft.added and draft.tensors[first].numel())
    for slot in range(len(draft.example.tensors)):
        if (extent := extents.get((slot, 0))) and extent.dimensions == extents[first, 0].dimensions:
            require(len(draft.tensors[slot]) == draft.lengths[slot, 0])
            draft.put(slot, _with_rank(draft.tensors[slot], step))


def _with_rank(tensor: torch.Tensor, step: int) -> torch.Tensor:
    if step < 0:
        return tensor[0].clone()
    for _ in range(step):
        factor = next((each for each in (2, 3, 5) if len(tensor) % each == 0), 1)
        tensor = tensor.unflatten(0, (len(tensor) // factor, factor))
    return tensor
