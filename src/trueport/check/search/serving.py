"""A worker's part in a search: it learns from the example, and builds and tries other inputs."""

import pickle
import runpy
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from trueport.check.messages import Done, Observation, Send, Stage, Task
from trueport.check.probes import launches, run_probes
from trueport.check.problem import Problem
from trueport.check.reference.answer import RefusedError
from trueport.check.search.evidence import VariedTrial
from trueport.check.search.legal.cutting import cut_down
from trueport.check.search.legal.example import Example, IllegalError
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.learning import learn_facts
from trueport.check.search.requests import (
    CALL,
    Attempt,
    Built,
    Learned,
    Lesson,
    Script,
    Start,
    Tried,
)
from trueport.check.search.space import THOROUGH, Change
from trueport.check.search.ways import build, changes_for, integers
from trueport.check.search.ways.draft import Draft
from trueport.check.standards import Standard
from trueport.check.trial.trial import DeviceLostError, Trial
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import describe, log_error, tolerating
from trueport.tensors.arguments import Slot, leaves_of
from trueport.tensors.host import signature

AnyTrial = TypeVar("AnyTrial", bound=Trial)

_SMALL = 1 << 12  # elements

_facts_in: Callable[[bytes], Facts] = lru_cache(1)(pickle.loads)


@dataclass
class _Started:
    example: Example
    worker: Worker  # as the source has set it up
    small: Example | None = None  # what the facts are about


_started: dict[UUID, _Started] = {}  # the latest


@silenced()
def learn(task: Task, worker: Worker) -> Done:
    lesson: Lesson = task.item
    numbers, send = count(), _limited(worker.send, lesson.seconds)

    def may_call() -> bool:
        send(Stage(f"{CALL}{(number := next(numbers))}"))
        return number not in lesson.fatal_calls

    if started := _start(lesson.start, worker):
        example = Example(started.example.problem, started.example.backend, may_call)
        facts = learn_facts(example, worker.settings, lesson.is_wanted)
        changes = changes_for(cut_down(example, facts.cut), facts) if lesson.is_wanted else ()
        facts.space = replace(facts.space, changes=changes)
        flags = example.is_own_reference, example.has_hidden_rules
        worker.send(Learned(facts.space, *flags, pickle.dumps(facts)))
    return Done()


@silenced()
def attempt(task: Task, worker: Worker) -> Done:
    request: Attempt = task.item
    started, facts = _start(request.start, worker), _facts_in(request.facts)
    assert started
    worker = replace(started.worker, send=_limited(worker.send, request.seconds))
    if request.variation is None:
        trial = _trial(Trial, task, started.example.problem, worker)
        trial.begin(trial.problem.arguments.tensors)
        return run_probes(trial, False, lambda error: False)
    example = started.small = started.small or cut_down(started.example, facts.cut)
    try:
        problem = (draft := build(example, facts, request.variation)).problem()
    except Exception as error:  # the predicate, or a reference asked for the shape of `out`
        if not isinstance(error, IllegalError):
            log_error("an input that could not be built", error)
        worker.send(Tried("illegal", describe(error)))
        return Done()
    worker.send(Built(_summary(problem), tuple(_implied(draft))))
    earlier = [build(example, facts, each).problem() for each in request.earlier]
    varied = _trial(VariedTrial, task, problem, worker, earlier)
    varied.adapt_to(draft, request.is_hasty)
    # An operator that is its own reference can only differ from itself under the probes.
    is_small = sum(each.numel() for each in problem.arguments.tensors) <= _SMALL
    is_thorough = THOROUGH in draft.variation.changes or (example.is_own_reference and is_small)
    try:
        worker.send(_try(varied, is_thorough and not draft.layouts, example.is_own_reference))
    except DeviceLostError:
        raise
    except Exception as error:  # such as a dtype that torch can hardly compute with
        log_error("an input that could not be judged", error)
        worker.send(Tried("illegal", describe(error)))
    return Done(tainted=varied.is_tainted)


@silenced()
def run_script(task: Task, worker: Worker) -> Done:
    """Sends whether it fails by its assertion, and not by a flaw of its own."""
    script: Script = task.item
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(script.text, encoding="utf-8")
        path.with_suffix(".pt").write_bytes(script.data)
        worker.send(Stage("the kernel, in its script"))
        with tolerating("a script that does not run"):
            try:
                runpy.run_path(str(path))
            except AssertionError:
                worker.send(True)
    return Done(tainted=True)


def _try(trial: VariedTrial, is_thorough: bool, is_own_reference: bool) -> Tried:
    problem = trial.problem
    try:
        trial.begin(problem.arguments.tensors)
    except RefusedError as error:
        return Tried("illegal" if problem.has_reference else "refused", str(error))
    if trial.first.error:
        return Tried("refused", describe(trial.first.error))
    if is_thorough or (trial.discrepancy and not problem.has_reference):
        run_probes(trial, False, lambda error: False)
    elif trial.discrepancy and trial.is_hasty:
        code = "wrong-metadata" if trial.discrepancy.wrong is None else "wrong-values"
        trial.report(code, trial.discrepancy.message, trial.discrepancy)
    elif trial.discrepancy:
        run_probes(trial, True, lambda error: False)
    else:
        trial.is_brief = True
        launches.examine(trial)
        names = ["memory"] * is_own_reference + ["gradients"] + ["contract"] * bool(problem.batched)
        for probe in filter(None, map(trial.probes.get, names)):
            probe.examine(trial)
    return Tried("failed" if trial.has_failed else "passed", is_suspicious=trial.is_suspicious)


@dataclass(frozen=True)
class _Capturing(Worker):
    """Takes a source's problem in place of examining it."""

    taken: list[tuple[Problem, Worker]] = field(default_factory=list)

    def examine(self, task: Task, problem: Problem, **options: Any) -> Done:
        self.taken.append((self.prepared(problem), self))
        return Done()


def _start(start: Start, worker: Worker) -> _Started | None:
    """None if the source skips it."""
    if (key := start.search) not in _started:
        _started.clear()
        capturing = _Capturing(worker.settings, worker.code, worker.backend, worker.probes)
        capturing.run(replace(start.task, is_varied=True))
        for problem, ready in capturing.taken:
            _started[key] = _Started(Example(problem, ready.backend), ready)
    return _started.get(key)


def _limited(send: Send, seconds: float) -> Send:
    """No input is worth a long comparison. Only errors pass: the example has had the warnings."""

    def limited(message: object) -> None:
        if isinstance(message, Stage):
            is_comparing = message.doing.startswith("the comparison")
            send(Stage(message.doing, message.is_timed or is_comparing, seconds))
        elif not isinstance(message, Observation) or _counts(message):
            send(message)

    return limited


def _counts(error: Observation) -> bool:
    """An exception is a refusal. Odd values can hide that the reference writes a tensor too."""
    is_idle_write = error.code == "undeclared-write" and error.index is None
    return error.severity == "error" and error.code != "crash" and not is_idle_write


def _summary(problem: Problem) -> str:
    given = problem.given
    slots = dict.fromkeys(each.index for each in leaves_of(given.named) if isinstance(each, Slot))
    return ", ".join(f"{problem.operands[at].name} {signature(given.tensors[at])}" for at in slots)


def _implied(draft: Draft) -> list[Change]:
    names = (draft.example.operands[slot].name for slot in draft.crowded())
    return [change for name in names for change in integers.implied(draft.facts, name)]


def _trial(
    kind: type[AnyTrial],
    task: Task,
    problem: Problem,
    worker: Worker,
    earlier: Sequence[Problem] = (),
) -> AnyTrial:
    """If the task asks for a script, it writes one too."""
    # NaN and infinity have had their turn with the example.
    probes = {name: each for name, each in worker.probes.items() if name != "special"}
    parts = problem, worker.backend, Standard(), probes, worker.send
    if not task.script_for:
        return kind(*parts)
    from trueport.check.scripts.callees import Callees
    from trueport.check.scripts.writer import ScriptingTrial

    both: Callable[..., AnyTrial] = type("Scripting", (ScriptingTrial, kind), {})
    return both(
        *parts, wanted=task.script_for, callees=Callees.of(worker.settings, problem, earlier)
    )
