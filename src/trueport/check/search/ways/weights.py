"""A module's weights drawn anew, since ones and zeros hide a forgotten one; and its other mode."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import EVERY, Change
from trueport.check.search.ways.draft import Draft
from trueport.tensors.host import widen


def options(example: Example, facts: Facts) -> Iterator[Change]:
    modules = [each for each in example.problem.callees if isinstance(each, torch.nn.Module)]
    slots = _redrawn(example, facts)
    # A kernel that is right without reading a weight has made a copy, which would not follow.
    varied = [slot for slot in slots if len(example.tensors[slot].unique()) > 1]
    if slots and all(example.is_read_by_kernel(at) or not example.is_read(at) for at in varied):
        yield Change("weights", EVERY, "drawn", "the weights are not as they were initialised")
        for name in (example.operands[slot].name for slot in slots[:8]):
            yield Change("weights", name, "drawn", f"`{name}` is not as it was initialised")
    if modules:
        mode = "eval" if modules[-1].training else "train"
        yield Change("mode", "", mode, f"the module is in {mode} mode")


def apply(draft: Draft, change: Change) -> None:
    if change.kind == "mode":
        draft.arguments = replace(draft.arguments, is_training=change.value == "train")
        return
    random = draft.random(change)
    for slot in draft.slots(change, _redrawn(draft.example, draft.facts)):
        weight = widen(draft.tensors[slot])
        noise = torch.from_numpy(random.uniform(-0.7, 0.7, weight.shape))
        # A factor keeps a variance positive.
        drawn = weight * (1 + noise) if weight.any() else noise
        draft.put(slot, drawn.to(draft.tensors[slot].dtype))


def _redrawn(example: Example, facts: Facts) -> list[int]:
    """What training changes. Other buffers, such as tables and masks, are constants."""
    parameters = {
        name
        for module in example.problem.callees
        if isinstance(module, torch.nn.Module)
        for name, _ in module.named_parameters()
    }
    return [
        slot
        for name, slot in example.given.weights.items()
        if (name in parameters or "running_" in name)
        and name not in facts.pinned
        and example.tensors[slot].is_floating_point()
    ]
