"""An argument with an axis of 1 where the others are longer, for a kernel that broadcasts."""

from collections.abc import Iterator

from trueport.check.search.legal.example import BOUND, Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.floats import Domain
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require


def options(example: Example, facts: Facts) -> Iterator[Change]:
    """Nearly every reference broadcasts. It counts if the kernel is seen to do so somewhere."""
    usual = [each.shape for each in example.baseline.outputs.values()]
    verdicts: dict[Change, bool | None] = {}
    for name, slot, contents in facts.free(example):
        tensor = example.tensors[slot]
        if not isinstance(contents, Domain) or slot in example.answer.written:
            continue
        for axis in (at for at, size in enumerate(tensor.shape) if size > 1 and tensor.dim() > 1):
            narrow = example.with_tensors({slot: tensor.narrow(axis, 0, 1).clone()})
            answer, extent = example.ask(narrow), facts.extents.get((slot, axis))
            places = [place for place, each in facts.extents.items() if each == extent]
            is_shared = len(places) > 1 and all(at != BOUND for _, at in places)
            if is_shared and answer and usual == [each.shape for each in answer.outputs.values()]:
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
