"""A worker's part in a sweep: it lists operators, collects samples, and examines each."""

import pickle
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

import torch

from trueport.backends.allocator import filled_by_malloc
from trueport.backends.base import Backend, seed_host
from trueport.cases.draw import torch_dtype
from trueport.cases.model import Case
from trueport.check.messages import Done, Stage, Task
from trueport.check.reference.answer import RefusedError, lacks_support
from trueport.check.settings import SweepSettings, exactly
from trueport.check.sources.calls.call import OperatorCall
from trueport.check.sources.calls.program import run_script
from trueport.check.sources.calls.recording import describe_call
from trueport.check.sources.calls.source import problem_of
from trueport.check.sources.sweep import tables
from trueport.check.sources.sweep.guessing import Guesser
from trueport.check.sources.sweep.recorder import Recorder
from trueport.check.sources.sweep.samples import Origin, Sample, Scope
from trueport.check.sources.sweep.variants import as_variant
from trueport.check.workers.user_code import UserCode
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import InputError, describe, tolerating
from trueport.tensors.arguments import UnfitError
from trueport.tensors.host import HOST, Function
from trueport.tensors.placement import OnCopies
from trueport.torch_private import Overload, find_operator, operator_names, runs_on_host

_MOST_ELEMENTS = {"table": 30_000, **dict.fromkeys(["script", "tests", "schema"], 4_000_000)}
_GUESSED_FLOATS = torch.float32, torch.bfloat16, torch.float16


def list_scope(task: Task, worker: Worker) -> Done:
    operators = _operators_in_scope(worker.code, _settings(worker).op)
    needs_tables = any(name.startswith("aten::") for name in operators)
    worker.send(Scope(tuple(sorted(operators)), tuple(tables.entries()) if needs_tables else ()))
    return Done()


def collect_samples(task: Task, worker: Worker) -> Done:
    origin: Origin = task.item
    operators = _operators_in_scope(worker.code, _settings(worker).op)
    is_covered = partial(tables.has_another_entry, origin)
    recorder = Recorder(origin, operators, _MOST_ELEMENTS[origin.kind], worker.send, is_covered)
    with filled_by_malloc(0):  # so that what `empty` returns is the same in every run
        if origin.kind == "script":
            _run_script(origin.name, recorder, worker)
            return Done(tainted=True)
        with silenced():
            run = {"table": _run_table, "tests": _run_tests, "schema": _guess}[origin.kind]
            run(origin, recorder, worker)
    return Done(
        tainted=origin.kind == "tests" or (origin.kind == "schema" and worker.backend.is_host)
    )


def examine(task: Task, worker: Worker) -> Done:
    def is_out_of_scope(error: BaseException) -> bool:
        """A schema does not say which tensors a device's kernel wants on the host."""
        names_host = re.search(r"\bcpu\b", str(error), re.IGNORECASE)
        return lacks_support(error) or bool(names_host and not worker.backend.is_host)

    worker.send(Stage("the dense call"))
    with silenced():
        try:
            call, functional = _call_of(task.item, worker)
            # A variant may refuse what its sibling takes.
            if task.item.sibling and runs_on_host(call.operator):
                OnCopies(call.bound(), HOST)([each.clone() for each in call.tensors])
            # The functional form is bound to this call's scalars.
            problem = problem_of(call, worker, None if task.is_varied else functional)
        except Exception as error:
            raise RefusedError(describe(error)) from None
        # Where a stray write has been seen, the unguarded runs may have made one too.
        tainting = ["out-of-bounds-write"]
        return worker.examine(task, problem, is_out_of_scope=is_out_of_scope, tainting=tainting)


def as_case(task: Task, worker: Worker) -> Done:
    call, _ = _call_of(task.item, worker)
    with suppress(UnfitError):  # the finding then names no saved file
        written = describe_call(call, 0, str(task.item.origin), keeps_floats=True)
        worker.send(Case.model_validate(written))
    return Done()


def _call_of(sample: Sample, worker: Worker) -> tuple[OperatorCall, Function | None]:
    """The call, and its functional form if that can be its reference."""
    call = OperatorCall(
        _overload_named(sample.sibling or sample.name), *pickle.loads(sample.payload)
    )
    if not sample.sibling:
        return call, None
    return as_variant(call, _overload_named(sample.name), worker.settings.seed)


def _run_script(script: str, recorder: Recorder, worker: Worker) -> None:
    worker.send(Stage(script, is_timed=False))
    seed_host(worker.settings.seed % 2**32)
    with recorder.recording_composites_too():
        if failure := run_script(Path(script), ()):
            raise InputError(f"--examples {script}: {failure.message}")


def _run_tests(origin: Origin, recorder: Recorder, worker: Worker) -> None:
    from trueport.check.sources.sweep.suites import run_tests  # pytest is optional

    seed_host(worker.settings.seed % 2**32)
    run_tests(origin.name, origin.fatal_guesses, recorder.recording_composites_too, worker.send)


def _run_table(origin: Origin, recorder: Recorder, worker: Worker) -> None:
    exercises = tables.entries()[origin.name](_dtypes(worker))
    seed_host(worker.settings.seed % 2**32)
    for exercise in exercises:
        worker.send(Stage(str(origin)))
        with tolerating("a sample that raises"), recorder.recording():
            exercise()


def _guess(origin: Origin, recorder: Recorder, worker: Worker) -> None:
    floats = [each for each in _dtypes(worker) if each.is_floating_point] or _GUESSED_FLOATS
    operator, seed = _overload_named(origin.name), worker.settings.seed
    # A backend that translates, or has no data, can say nothing of a guess.
    backend = worker.backend if type(worker.backend) is Backend else Backend()
    guesser = Guesser(operator, backend, floats, seed, origin.fatal_guesses, worker.send)
    for found in guesser.calls():
        recorder.keep(*found)


def _settings(worker: Worker) -> SweepSettings:
    assert isinstance(worker.settings, SweepSettings)
    return worker.settings


def _dtypes(worker: Worker) -> list[torch.dtype]:
    return [torch_dtype(name) for name in _settings(worker).dtype]


@cache
def _operators_in_scope(code: UserCode, patterns: tuple[str, ...]) -> frozenset[str]:
    """With no pattern: those of the libraries or, if these define none, all of ATen."""
    loaded, known = code.operators, sorted(operator_names())
    aten = [name for name in known if name.startswith("aten::")]
    if not patterns:
        return frozenset(loaded or aten)
    chosen: set[str] = set()
    for pattern in patterns:
        groups = [known] if "::" in pattern else [loaded, aten]
        matches = ([name for name in group if _matches(name, pattern)] for group in groups)
        if not (found := next(filter(None, matches), None)):
            raise InputError(f"--op {pattern}: no such operator; --load names its library")
        chosen.update(found)
    return frozenset(chosen)


def _overload_named(name: str) -> Overload:
    overload: Overload = find_operator(exactly(name))
    return overload


def _matches(name: str, pattern: str) -> bool:
    """`gelu` means every overload, and `gelu.default` the one with no name."""
    packet, _, overload = (name if "::" in pattern else name.partition("::")[2]).partition(".")
    return fnmatchcase(f"{packet}.{overload or 'default'}" if "." in pattern else packet, pattern)
