"""Examining a case: its names are resolved, its problem is made, and the probes run on that."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trueport.atk.standards import comparer
from trueport.cases.model import Case
from trueport.cases.writer import spell_for_plugins
from trueport.check.binding import BindingError, Bound, bind_kernel, is_module
from trueport.check.messages import Done, Observation, Stage, Subject, Task
from trueport.check.modules import Pairing, weights_of
from trueport.check.problem import (
    THE_REFERENCE,
    Operand,
    Problem,
    make_problem,
    names_in,
    on_device,
)
from trueport.check.reference.answer import RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.sources.case import budget
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.resolver import (
    Resolved,
    function_name,
    misfit_error,
    reference_for,
)
from trueport.check.standards import Standard, standard_for
from trueport.check.trial.trial import MakeOracle, Trial
from trueport.check.workers.worker import Worker
from trueport.errors import InputError, describe, located
from trueport.tensors.arguments import Slot, slots_in
from trueport.torch_private import Overload

Resolve = Callable[[CaseArguments, Worker, Path], Resolved]


def resolve_case(arguments: CaseArguments, worker: Worker, file: Path) -> Resolved:
    if worker.settings.plugin:
        from trueport.check.sources.case.executor import resolve_executor

        if resolved := resolve_executor(arguments, worker, file):
            return resolved
    return _resolve_function(arguments, worker)


def examine(
    task: Task, worker: Worker, resolve: Resolve = resolve_case, make_oracle: MakeOracle = Oracle
) -> Done:
    """Saved answers take the place of the reference by way of the last two."""
    with located(f"{task.file}: case {task.item.id}"):
        try:
            return _examine(task, worker, resolve, make_oracle)
        except BindingError as error:
            spec = worker.settings.kernel or "the operator"
            raise misfit_error(error.function, spec, error.arguments) from None


def _examine(task: Task, worker: Worker, resolve: Resolve, make_oracle: MakeOracle) -> Done:
    case: Case = task.item
    settings, standard = worker.settings, _standard(case, worker, task.file)
    arguments = CaseArguments(case, settings.seed)
    resolved = resolve(arguments, worker, task.file)
    reference = resolved.reference
    worker.send(Subject(resolved.subject))
    if task.dry:
        return Done()
    for code, note in (("reference-chosen", resolved.note), ("standard-replaced", standard.note)):
        if note:
            worker.send(Observation.of(code, note, cause=note))
    stock = reference.bound if reference and reference.is_stock else None
    if excess := budget.excess(arguments, stock, settings.max_memory):
        return worker.skip(excess, code="over-budget")
    with budget.taking_turns(arguments):
        return _run(task, worker, resolved, standard, make_oracle)


def _run(
    task: Task, worker: Worker, resolved: Resolved, standard: Standard, make_oracle: MakeOracle
) -> Done:
    case, settings, reference = task.item, worker.settings, resolved.reference
    # An executor runs already, and may hang.
    worker.send(Stage("the drawing of the inputs", is_timed=not reference))
    try:
        problem = resolved.make_problem()
    except (InputError, BindingError):
        raise
    except Exception as error:  # a module's constructor, or a reference asked for its shapes
        if case.expected_error_msg and case.expected_error_msg in str(error):
            return Done(skipped=bool(worker.code.kernel))
        raise RefusedError(describe(error)) from None
    if case.expected_error_msg:
        return _expect_error(case.expected_error_msg, problem, worker)

    make_trial: Callable[..., Trial] = partial(Trial, make_oracle=make_oracle)
    if task.script_for:
        from trueport.check.scripts.callees import Callees
        from trueport.check.scripts.writer import ScriptingTrial

        bound = reference.bound if reference else None
        callees = Callees(settings, problem, bound, function_name(case))
        make_trial = partial(
            ScriptingTrial, wanted=task.script_for, callees=callees, make_oracle=make_oracle
        )
    return worker.examine(task, problem, standard=standard, make_trial=make_trial)


def _standard(case: Case, worker: Worker, file: Path) -> Standard:
    """A plugin's goes before a standard of the same name."""
    name = worker.settings.standard or case.standard.name
    if plugin := worker.code.plugins.find("comparer", name, file):
        return Standard(name, comparer(plugin, spell_for_plugins(case)), is_plugin=True)
    return standard_for(name, {} if worker.settings.standard else case.standard.options)


def _expect_error(text: str, problem: Problem, worker: Worker) -> Done:
    backend = worker.backend
    if backend.translates or backend.device.type == "meta":
        return worker.skip("the case expects an error, which this backend words otherwise", "error")
    worker.send(Stage("the kernel"))
    wanted = f"the case expects an error with {text!r}"
    try:
        kernel = on_device(problem.kernel, backend.device)
        kernel([tensor.to(backend.device) for tensor in problem.arguments.tensors])
        backend.synchronize()
    except (Exception, SystemExit) as error:
        if text not in str(error):
            message = f"raised {describe(error)}, but {wanted}"
            worker.send(Observation.of("crash", message, "other error"))
    else:
        worker.send(Observation.of("wrong-values", f"returned, but {wanted}", "no error"))
    return Done(tainted=not backend.is_host)


def _resolve_function(arguments: CaseArguments, worker: Worker) -> Resolved:
    """Raises BindingError if the kernel cannot take the reference's arguments."""
    reference = reference_for(arguments, worker)
    right, subject = reference.bound, reference.name
    kernel = worker.code.kernel or reference.wanted
    if is_module(right.function):
        make = partial(_of_module, kernel, right, arguments, subject)
        return Resolved(subject, reference.note, make, reference)
    tested = bind_kernel(kernel, right.arguments, len(arguments.descriptors)) if kernel else right
    if kernel and isinstance(tested.function, Overload):
        subject = tested.function.name()
    is_its_own = (tested.overload or tested.function) == (right.overload or right.function)

    def problem() -> Problem:
        return make_problem(
            kernel or THE_REFERENCE,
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

    module = build(constructor)
    if kernel is None:
        kernel = build(constructor)
    elif is_module(kernel):
        kernel = build(bind_kernel(kernel, constructor.arguments, len(tensors)))
        if strangers := dict(kernel.named_parameters()).keys() - weights_of(module).keys():
            raise InputError(f"--kernel: the reference has no weight {min(strangers)!r} to share")
    pairing = Pairing.of_reference_alone(kernel, module)
    given = pairing.added_to(given)
    if not arguments.case.backward:
        given = replace(given, needs_gradient=())
    if not isinstance(kernel, torch.nn.Module):  # a function asks for weights and settings by name
        slots = {name: Slot(slot) for name, slot in given.weights.items()}
        given = replace(given, extras={**vars(module), **constructor.values, **slots})
    names = _names(arguments, constructor)
    return make_problem(
        kernel, module, given, subject=subject, names=names, pairing=pairing, **_fields(arguments)
    )


def _names(arguments: CaseArguments, reference: Bound) -> dict[int, Operand]:
    """A case describes a call of the reference, so findings use its parameters."""
    parameters = {slot: name for name, each in reference.values.items() for slot in slots_in(each)}
    return names_in(arguments.call + arguments.constructor, parameters)


def _fields(arguments: CaseArguments) -> dict[str, Any]:
    case = arguments.case
    written = [member for output in case.outputs for member in case.argument_for(output).members]
    outputs = frozenset(
        slot
        for slot, tensor in enumerate(arguments.descriptors)
        if any(tensor is member for member in written)
    )
    return {"seed": arguments.seed, "outputs": outputs, "allows_tf32": arguments.allows_tf32}
