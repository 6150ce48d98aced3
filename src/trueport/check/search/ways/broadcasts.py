"""An argument with an axis of 1 where the others are longer, for a kernel that broadcasts."""

from collections.abc import Iterator

from trueport.check.search.legal.example import BOUND, Example, nearly_agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.floats import Domain
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.arguments import Arguments


def options(example: Example, facts: Facts) -> Iterator[Change]:
    """Nearly every reference broadcasts. It counts if the kernel is seen to do so somewhere."""
    verdicts: dict[Change, bool | None] = {}
    for name, slot, contents in facts.free(example):
        tensor = example.tensors[slot]
        if not isinstance(contents, Domain) or slot in example.answer.written:
            continue
        for axis in (at for at, size in enumerate(tensor.shape) if size > 1 and tensor.dim() > 1):
            narrow = example.with_tensors({slot: tensor.narrow(axis, 0, 1).clone()})
            extent = facts.extents.get((slot, axis))
            places = [place for place, each in facts.extents.items() if each == extent]
            is_shared = len(places) > 1 and all(at != BOUND for _, at in places)
            if is_shared and _is_broadcast(example, narrow, slot):
                change = Change("broadcast", name, axis, f"`{name}` is broadcast along axis {{}}")
                verdicts[change] = example.kernel_agrees(narrow)
    for change, verdict in verdicts.items():
        others = (each for other, each in verdicts.items() if other.target == change.target)
        if verdict is not None and any(others):
            yield change


def apply(draft: Draft, change: Change) -> None:
    assert isinstance(change.value, int)
    tensor = draft.tensors[slot := draft.slot(change)]
    require(tensor.numel())
    draft.put(slot, tensor.narrow(change.value, 0, 1))


def _is_broadcast(example: Example, narrow: Arguments, slot: int) -> bool:
    """Whether the reference reads the axis as repeated. It may only have failed to check it."""
    repeated = narrow.tensors[slot].expand_as(example.tensors[slot]).contiguous()
    answer = example.ask(narrow)
    wanted = answer and example.ask(example.with_tensors({slot: repeated}))
    if not (answer and wanted):
        return False
    found, usual = [*answer.outputs.values()], [*wanted.outputs.values()]
    # A mean of the wrong elements is within a few percent of the right one.
    is_near = nearly_agree(found, usual, 1e-4 if narrow.tensors[slot].itemsize > 2 else 0.02)
    return is_near and [each.shape for each in found] == [each.shape for each in usual]
