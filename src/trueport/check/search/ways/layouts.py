"""The layout probe's layouts, one at a time, so that they meet the other changes."""

from collections.abc import Iterator

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.layouts import EXPANDED, LAYOUTS

_LAYOUTS = {each.name: each for each in LAYOUTS if each is not EXPANDED}


def options(example: Example, facts: Facts) -> Iterator[Change]:
    if example.answer.trace.reads_layout:
        return
    for slot, operand in enumerate(example.operands):
        is_fixed = slot in example.answer.reshaped | example.sharing.slots or operand.is_weight
        if is_fixed or {operand.name, operand.argument} & facts.pinned:
            continue
        shape = [max(size, 2) for size in example.tensors[slot].shape]
        for name in (name for name, each in _LAYOUTS.items() if each.changes(shape)):
            if _LAYOUTS[name].shift and example.problem.alignment > 1:
                continue
            yield Change("layout", operand.name, name, f"`{operand.name}` is {{}}", "", "dense")


def apply(draft: Draft, change: Change) -> None:
    slot, layout = draft.slot(change), _LAYOUTS[str(change.value)]
    require(layout.changes(draft.tensors[slot].shape))
    draft.layouts[slot] = layout
