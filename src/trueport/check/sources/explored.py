"""The example that `explore` starts from: named on the command line, or held by the caller."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from trueport.backends.base import open_backend, seed_host
from trueport.check.binding import BindingError, is_module
from trueport.check.messages import Done, Stage, Task
from trueport.check.probes import choose_probes
from trueport.check.problem import Problem
from trueport.check.reference.answer import RefusedError
from trueport.check.search.legal.example import IllegalError
from trueport.check.settings import ExploreSettings
from trueport.check.sources.example import device_in, problem_of
from trueport.check.workers.worker import Worker
from trueport.errors import InputError, describe
from trueport.tensors.arguments import Arguments, UnfitError, filled

Call = tuple[Sequence[Any], Mapping[str, Any]]


def examine_named(task: Task, worker: Worker) -> Done:
    """The item is the SPEC of a function that returns the arguments."""
    settings, code = worker.settings, worker.code
    assert isinstance(settings, ExploreSettings)

    kernel, reference = (
        made(worker, flag, spec, each) if is_module(each) else each
        for flag, spec, each in (
            ("--kernel", settings.kernel, code.kernel),
            ("--reference", settings.reference, code.reference),
        )
    )
    call = as_call(made(worker, "--example", task.item, code.find("--example", task.item)))
    where = settings.where and code.find("--where", settings.where)
    if settings.backend == "cpu" and (device := device_in(kernel, *call)) != "cpu":
        backend = open_backend(device)
        worker = replace(worker, backend=backend, probes=choose_probes(settings, backend))
    return worker.examine(task, _problem(kernel, reference, call, where))


def examine_held(task: Task, worker: Worker) -> Done:
    """The item holds the kernel, the reference, a predicate and the examples."""
    kernel, reference, where, calls = task.item.value
    return worker.examine(task, _problem(kernel, reference, calls[task.position], where))


def made(worker: Worker, flag: str, spec: str | None, make: Any) -> Any:
    worker.send(Stage(f"{flag} {spec}", is_timed=False))
    seed_host(worker.settings.seed % 2**32)  # every worker must get the same
    try:
        return make()
    except (Exception, SystemExit) as error:
        raise InputError(f"{flag} {spec}: raised {describe(error)}") from None


def as_call(example: Any) -> Call:
    """From `args`, `(args, kwargs)`, `kwargs`, or one argument alone."""
    match example:
        case (list() | tuple() as args, dict() as kwargs):
            return args, kwargs
        case dict():
            return (), example
    return (example if isinstance(example, list | tuple) else (example,)), {}


def _problem(kernel: Any, reference: Any, call: Call, where: Any) -> Problem:
    try:
        problem = problem_of(kernel, reference, *call)
    except (BindingError, UnfitError) as error:
        raise InputError(f"the example: {error}") from None
    except RefusedError as error:
        raise InputError(f"the reference does not take the example: {error}") from None
    if not where:
        return problem
    try:
        if not _holds(where, problem.given):
            raise InputError("where: the predicate is false for the example itself")
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"where: on the example, the predicate raised {describe(error)}") from None

    return _ruled_by(where, problem)


def _ruled_by(where: Callable[..., object], problem: Problem) -> Problem:
    def with_arguments(arguments: Arguments) -> Problem:
        if not _holds(where, arguments):
            raise IllegalError("the predicate rules it out")
        return problem.with_arguments(arguments)

    return replace(
        problem,
        with_arguments=with_arguments,
        with_reference_on=lambda device: _ruled_by(where, problem.with_reference_on(device)),
    )


def _holds(predicate: Callable[..., object], arguments: Arguments) -> bool:
    named = filled(arguments.named, [torch.clone(each) for each in arguments.tensors])
    args = [value for name, value in named if not name]
    return bool(predicate(*args, **{name: value for name, value in named if name}))
