"""Running a call between guards, where there is no reference to say whether it is valid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trueport.backends.allocator import poisoned
from trueport.backends.base import Backend
from trueport.check.binding import declared_writes
from trueport.check.problem import names_in
from trueport.check.sources.calls.call import OperatorCall
from trueport.tensors.host import differing, filled_like, flatten, is_filled, same_bytes, snapshot
from trueport.tensors.layouts import DENSE
from trueport.tensors.placement import (
    GUARD_SIZE,
    POISONS,
    changed_bytes,
    inspect_all,
    place_alone,
)

_RECEIVES = re.compile(r"(^|_)(out|output|result|dst|dest)(_|\d|$)")


@dataclass(frozen=True)
class Screening:
    result: Any
    flaw: float  # the share of a tensor that was overrun, left unwritten or made of stray bytes
    is_idle: bool  # it wrote and returned nothing, or not what its schema says it may write
    destinations: frozenset[int]  # the tensors whose old contents it mostly replaced


@dataclass(frozen=True)
class _Run:
    result: Any
    after: list[torch.Tensor]  # the operands, and then the results
    overrun: float


def screen(call: OperatorCall, backend: Backend) -> Screening:
    """Raises whatever the operator raises."""
    writes = declared_writes(call.bound())
    names = names_in(call.values.items())
    receivers = {slot for slot in writes if _RECEIVES.search(names[slot].argument.lower())}
    runs = [_run(call, backend, call.tensors, guard, 0) for guard in (0, 1)]
    for turn in (2, 3):
        inputs = [
            filled_like(each, POISONS[turn]) if slot in receivers else each
            for slot, each in enumerate(call.tensors)
        ]
        runs.append(_run(call, backend, inputs, turn, turn))
    first, flaws = runs[0], [each.overrun for each in runs]
    for one, other in zip(first.after, runs[1].after, strict=True):
        flaws.append(_share(differing(one, other)) if one.shape == other.shape else 1)
    destinations = set()
    for slot, (one, other) in enumerate(zip(runs[2].after, runs[3].after, strict=True)):
        if one.shape == other.shape:
            written = [differing(t, filled_like(t, POISONS[n])) for n, t in ((2, one), (3, other))]
            flaws.append(_share(~(written[0] | written[1])))
            if slot in receivers and _share(differing(one, other)) < 0.5:
                destinations.add(slot)
    changed = any(not same_bytes(call.tensors[slot], first.after[slot]) for slot in writes)
    returned = any(each.numel() for each in first.after[len(call.tensors) :])
    is_idle = not (changed if writes else returned)
    return Screening(first.result, max(flaws), is_idle, frozenset(destinations))


def _run(
    call: OperatorCall, backend: Backend, inputs: Sequence[torch.Tensor], guard: int, fill: int
) -> _Run:
    placed = [place_alone(each, backend.device, DENSE, POISONS[guard]) for each in inputs]
    backend.seed(0)
    with poisoned(backend.device, POISONS[fill], POISONS[guard], GUARD_SIZE, (), True) as own:
        result = call.bound().on(backend.device)([each.tensor for each in placed])
        backend.synchronize()
    results = [snapshot(each) for each in flatten(result)]
    inspected = inspect_all(placed)
    overruns = [
        (damage.before + damage.after) / max(1, values.nbytes)
        for values, damage in inspected
        if damage
    ]
    for each in own.values():
        assert each.memory is not None
        if not is_filled(after := each.memory[each.size :].cpu(), POISONS[guard]):
            overruns.append(changed_bytes(after, POISONS[guard], 1) / each.size)
    return _Run(result, [values for values, _ in inspected] + results, max(overruns, default=0))


def _share(marked: torch.Tensor) -> float:
    return int(marked.sum()) / max(1, marked.numel())
