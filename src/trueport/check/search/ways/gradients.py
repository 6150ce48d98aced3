"""Gradients for every argument and for each alone, if the kernel has a backward pass of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace

import torch

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.floats import Domain
from trueport.check.search.space import EVERY, Change
from trueport.check.search.ways.draft import Draft
from trueport.torch_private import Overload, has_custom_backward

# Nobody learns these, and kernels leave their gradients out.
_CONSTANT = re.compile(r"cos|sin|freq|angle|mask|scale|target|label|mean|var|slope|teacher")


def options(example: Example, facts: Facts) -> Iterator[Change]:
    slots, asked = _learnable(example, facts), set(example.given.needs_gradient)
    asked -= set(example.given.weights.values())
    is_operator = isinstance(example.problem.callees[0], Overload)
    # Autograd's way through an inference kernel is nothing that its author has promised.
    if not slots or not (asked or is_operator or _has_backward(example, slots)):
        return
    for slot in slots if slots[1:] else ():
        if {slot} != asked:
            name = example.operands[slot].name
            yield Change("gradient", name, "alone", f"`{name}` alone requires a gradient")
    if set(slots) != asked:
        subject = "every argument" if slots[1:] else f"`{example.operands[slots[0]].name}`"
        yield Change("gradient", EVERY, "all", f"{subject} requires a gradient")


def apply(draft: Draft, change: Change) -> None:
    added = [slot for name, slot in draft.added.items() if not _CONSTANT.search(name)]
    slots = draft.slots(change, _learnable(draft.example, draft.facts) + added)
    weights = set(draft.arguments.weights.values()).intersection(draft.arguments.needs_gradient)
    draft.arguments = replace(draft.arguments, needs_gradient={*slots, *weights})


def _learnable(example: Example, facts: Facts) -> list[int]:
    return [
        slot
        for name, slot, contents in facts.free(example)
        if isinstance(contents, Domain)
        and example.tensors[slot].itemsize > 1
        and not example.answer.written
        and (slot in example.given.needs_gradient or not _CONSTANT.search(name))
    ]


def _has_backward(example: Example, slots: list[int]) -> bool:
    results = example.run_kernel(example.given, slots) or []
    nodes: list[torch.autograd.graph.Node] = [each.grad_fn for each in results if each.grad_fn]
    seen = set(nodes)
    while nodes:
        if has_custom_backward(node := nodes.pop()):
            return True
        earlier = {each for each, _ in node.next_functions if each} - seen
        seen |= earlier
        nodes += earlier
    return False
