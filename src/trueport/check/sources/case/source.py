"""Examining a case: as far as it can be understood, then its problem."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from trueport.atk.standards import comparer
from trueport.cases.model import Case
from trueport.cases.writer import spell_for_plugins
from trueport.check.binding import BindingError
from trueport.check.messages import Done, Observation, Stage, Subject, Task
from trueport.check.problem import Problem, on_device
from trueport.check.reference.answer import RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.sources.case import budget
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.executor import resolve_executor
from trueport.check.sources.case.function import resolve_function
from trueport.check.sources.case.resolver import Resolved, function_name, misfit_error
from trueport.check.standards import Standard, standard_for
from trueport.check.trial.trial import MakeOracle, Trial
from trueport.check.workers.worker import Worker
from trueport.errors import InputError, describe

Resolve = Callable[[CaseArguments, Worker, Path], Resolved]


def resolve_case(arguments: CaseArguments, worker: Worker, file: Path) -> Resolved:
    return resolve_executor(arguments, worker, file) or resolve_function(arguments, worker)


def examine(
    task: Task, worker: Worker, resolve: Resolve = resolve_case, make_oracle: MakeOracle = Oracle
) -> Done:
    """Saved answers take the place of the reference by way of the last two."""
    try:
        return _examine(task, worker, resolve, make_oracle)
    except (InputError, BindingError) as error:
        cause: Exception = error
        if isinstance(error, BindingError):
            spec = worker.settings.kernel or "the operator"
            cause = misfit_error(error.function, spec, error.arguments)
        raise InputError(f"{task.file}: case {task.item.id}: {cause}") from None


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
