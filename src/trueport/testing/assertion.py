"""The probes, for a kernel and tensors that a test already has."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trueport.backends.base import Backend
from trueport.cases.model import Case
from trueport.check.kept.call import UnfitError, geometries_of, with_slots
from trueport.check.kept.planner import rescaled
from trueport.check.live.examination import examine_plan, outcome_of
from trueport.check.live.isolation import apart
from trueport.check.messages import Task
from trueport.check.operators.binding import Bound, bind
from trueport.check.operators.planner import contract_of
from trueport.check.plan import Operand, Plan
from trueport.check.reference.answer import RefusedError
from trueport.check.tally import Tally
from trueport.report.text import as_text
from trueport.tensors.arguments import Slot, slots_in
from trueport.tensors.host import snapshot
from trueport.torch_private import Overload, operator_behind


def problems(
    kernel: Callable[..., Any], reference: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> str:
    tensors: list[torch.Tensor] = []
    arguments = [
        (name, _kept(value, tensors)) for name, value in (*(("", a) for a in args), *kwargs.items())
    ]
    bound = [_bound(operator_behind(each), arguments) for each in (kernel, reference)]
    plan = _plan(bound[0], bound[1], tensors)
    backend = Backend(next((each.device for each in tensors if not each.is_cpu), "cpu"))
    task, tally = (
        Task(Path(), Case.model_validate({"inputs": []})),
        Tally(lambda example, task: (None, None)),
    )
    try:
        examine = partial(examine_plan, plan, backend, None)
        tally.add(outcome := apart(partial(outcome_of, task, plan.subject, examine)))
    except RefusedError as error:
        raise ValueError(f"the reference does not take the arguments: {error}") from None
    failures = []
    for finding in tally.report().findings:
        if finding.severity == "error" or (outcome.skipped and finding.severity == "warning"):
            failures.append(as_text(finding))
        elif finding.severity == "warning":
            warnings.warn(as_text(finding), stacklevel=3)
    return "\n\n".join(failures)


def _kept(value: Any, tensors: list[torch.Tensor]) -> Any:
    """Anything but a tensor is passed on as it is."""
    if type(value) is dict:
        return {key: _kept(member, tensors) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_kept(member, tensors) for member in value)
    try:
        return with_slots(value, tensors) if isinstance(value, torch.Tensor) else value
    except UnfitError:
        raise TypeError("only plain strided tensors can be checked") from None


def _bound(function: Any, arguments: Sequence[tuple[str, Any]]) -> Bound:
    if (bound := bind(function, arguments)) is None:
        raise TypeError(f"the arguments do not fit {_name(function)}")
    return bound


def _plan(kernel: Bound, reference: Bound, tensors: Sequence[torch.Tensor]) -> Plan:
    names = {
        slot: (name if isinstance(value, Slot) else f"{name}[{member}]", name)
        for name, value in (kernel.values or kernel.kwargs).items()
        for member, slot in enumerate(slots_in(value))
    }
    operands = []
    for slot, tensor in enumerate(tensors):
        name, argument = names.get(slot, (f"tensor {slot}",) * 2)
        operands.append(Operand(name, argument, tensor.requires_grad, argument == "out"))
    return Plan(
        subject=_name(kernel.function),
        operands=operands,
        draw=partial(rescaled, list(map(snapshot, tensors)), 0),
        reference=reference,
        kernel=kernel,
        contract=contract_of(reference, kernel),
        is_drawn=False,
        geometries=geometries_of(tensors),
    )


def _name(function: Any) -> str:
    if isinstance(function, Overload):
        return str(function.name())
    return str(getattr(function, "__qualname__", function))
