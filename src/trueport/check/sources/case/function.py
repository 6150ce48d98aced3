"""The problem of a case that names a function, an operator or a module."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from trueport.check.binding import Bound, bind_kernel, is_module
from trueport.check.problem import OfTensors, Operand, Problem, make_problem, names_in
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.resolver import Resolved, reference_for
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.arguments import Named, Slot, filled, slots_in
from trueport.tensors.host import Function
from trueport.torch_private import Overload


def resolve_function(arguments: CaseArguments, worker: Worker) -> Resolved:
    """Raises BindingError if the kernel cannot take the reference's arguments."""
    reference = reference_for(arguments, worker)
    right, subject = reference.bound, reference.name
    kernel = worker.code.kernel or reference.wanted
    if is_module(right.function):
        make = partial(_of_module, kernel, right, arguments, subject)
        return Resolved(subject, reference.note, make, reference)
    tested = bind_kernel(kernel, right.arguments, len(arguments.tensors)) if kernel else right
    if kernel and isinstance(tested.function, Overload):
        subject = tested.function.name()
    is_its_own = (tested.overload or tested.function) == (right.overload or right.function)

    def problem() -> Problem:
        return make_problem(
            kernel,
            right.function,
            arguments.drawn(right.arguments),
            right.overload,
            subject=subject,
            names=_names(arguments, right),
            trusts_reference=reference.is_stock or not is_its_own,
            **_fields(arguments),
        )

    return Resolved(subject, reference.note, problem, reference)


def _of_module(kernel: Any, constructor: Bound, arguments: CaseArguments, subject: str) -> Problem:
    """A module's weights and buffers become operands, so that every probe covers them."""
    given, tensors = arguments.drawn(arguments.call), arguments.draw(0)
    floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]

    def build(bound: Bound) -> torch.nn.Module:
        torch.default_generator.manual_seed(arguments.seed)
        module: torch.nn.Module = bound(tensors)
        return module.to(floats[0]) if floats else module

    def calling(module: torch.nn.Module) -> OfTensors:
        return OfTensors(_module_call(module, list(state), arguments.call, len(tensors)))

    module = build(constructor)
    state = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    slots = {name: Slot(len(tensors) + position) for position, name in enumerate(state)}
    weights = [each.detach() for each in state.values()]
    learned = [slots[name].index for name, each in state.items() if each.requires_grad]
    if kernel is None:
        kernel = calling(build(constructor))
    elif is_module(kernel):
        tested = build(bind_kernel(kernel, constructor.arguments, len(tensors)))
        if strangers := dict(tested.named_parameters()).keys() - state.keys():
            raise InputError(f"--kernel: the reference has no weight {min(strangers)!r} to share")
        kernel = calling(tested)
    with_weights = replace(
        given,
        tensors=[*given.tensors, *weights],
        needs_gradient={*given.needs_gradient, *learned} if arguments.case.backward else (),
        extras={**vars(module), **constructor.values, **slots},
        redraw=lambda number: arguments.draw(number) + weights,
    )
    names = _names(arguments, constructor) | names_in(slots.items())
    return make_problem(
        kernel, calling(module), with_weights, subject=subject, names=names, **_fields(arguments)
    )


def _module_call(
    module: torch.nn.Module, state: Sequence[str], call: Sequence[Named], first: int
) -> Function:
    keywords = inspect.signature(module.forward).parameters

    def run(tensors: Sequence[torch.Tensor]) -> Any:
        pairs = [(name, filled(value, tensors)) for name, value in call]
        args = tuple(value for name, value in pairs if name not in keywords)
        kwargs = {name: value for name, value in pairs if name in keywords}
        weights = dict(zip(state, tensors[first:], strict=False))
        return torch.func.functional_call(module, weights, args, kwargs)

    return run


def _names(arguments: CaseArguments, reference: Bound) -> dict[int, Operand]:
    """A case describes a call of the reference, so findings use its parameters."""
    parameters = {slot: name for name, each in reference.values.items() for slot in slots_in(each)}
    return names_in(arguments.call + arguments.constructor, parameters)


def _fields(arguments: CaseArguments) -> dict[str, Any]:
    case = arguments.case
    written = [member for output in case.outputs for member in case.argument_for(output).members]
    outputs = frozenset(
        slot
        for slot, tensor in enumerate(arguments.tensors)
        if any(tensor is member for member in written)
    )
    return {"seed": arguments.seed, "outputs": outputs, "allows_tf32": arguments.allows_tf32}
