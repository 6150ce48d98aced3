"""So many elements that an offset overflows 32 bits.

No reference could follow at that size. So the kernel gets some rows over and over, and each
repetition in its results must be the reference's answer to those rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from trueport.check.problem import Problem, on_device
from trueport.check.search.legal.example import Example, nearly_agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.host import flatten, widen

_BLOCK = 1 << 24  # elements that are compared at once
_SHARE = 3  # memory for the tensors, as a multiple of their bytes: a kernel may make copies


def options(example: Example, facts: Facts) -> Iterator[Change]:
    if not facts.huge:
        return
    slots = _rows(example, facts)
    twice = {slot: torch.cat([example.tensors[slot]] * 2) for slot in slots}
    answer, usual = example.ask(example.with_tensors(twice)), example.baseline.outputs.values()
    repeats = all(each.dim() for each in usual) and bool(answer) and not example.answer.written
    if not (answer and repeats and slots) or not nearly_agree(
        [*answer.outputs.values()], [torch.cat([each] * 2) for each in usual]
    ):
        facts.remark("no huge input was tried: the results do not repeat with the first axis")
        return
    rows = [*twice.values(), *answer.outputs.values()]
    needed = _SHARE * facts.huge * sum(t.nbytes for t in rows) // max(t.numel() for t in rows)
    if needed > facts.most_memory:
        facts.remark(f"no huge input was tried: it needs --max-memory {-(-needed >> 30)}GiB")
        return
    yield Change("huge", "", facts.huge, "a tensor has more than {} elements")


def apply(draft: Draft, change: Change) -> None:
    slots = _rows(draft.example, draft.facts)
    elements = draft.facts.huge
    require(len(draft.variation.ways) == 1 and draft.tensors[slots[0]].numel())

    def wrap(problem: Problem) -> Problem:
        def kernel(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            count = math.ceil(1.02 * elements / max(tensors[slot].numel() for slot in slots)) + 1
            huge = [
                each.repeat(count, *[1] * (each.dim() - 1)) if slot in slots else each
                for slot, each in enumerate(tensors)
            ]
            results = flatten(on_device(problem.kernel, tensors[0].device)(huge))
            return [_odd_one(each.unflatten(0, (count, -1))) for each in results]

        return replace(problem, kernel=kernel)

    draft.arguments, draft.wrap = replace(draft.arguments, needs_gradient=()), wrap


def _rows(example: Example, facts: Facts) -> list[int]:
    """The tensors whose first axis is that of the first."""
    firsts = {slot: facts.extents.get((slot, 0)) for slot in range(len(example.tensors))}
    return [slot for slot, each in firsts.items() if each and each == firsts[0]]


def _odd_one(repetitions: torch.Tensor) -> torch.Tensor:
    """The one that is furthest from the first."""
    first, step = widen(repetitions[0]), _BLOCK // repetitions[0].numel() + 1
    distances = [
        (widen(block) - first).abs().nan_to_num(math.inf).flatten(1).amax(1)
        for block in repetitions.split(step)
    ]
    return repetitions[torch.cat(distances).argmax()].clone()
