"""A worker's part in a search: it learns from the example, and builds and tries other inputs."""

import pickle
import runpy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

from trueport.check.messages import Done, Observation, Send, Stage, Task
from trueport.check.probes import run_probes
from trueport.check.problem import Problem
from trueport.check.reference.answer import RefusedError
from trueport.check.search.evidence import VariedTrial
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
from trueport.check.trial.call import Setup
from trueport.check.trial.trial import Trial
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import describe, log_error, tolerating
from trueport.tensors.arguments import Slot, leaves_of
from trueport.tensors.host import signature

_SMALL = 1 << 12  # elements

_facts_in: Callable[[bytes], Facts] = lru_cache(1)(pickle.loads)
_started: dict[UUID, tuple[Example, Worker]] = {}  # the latest


@silenced()
def learn(task: Task, worker: Worker) -> Done:
    lesson: Lesson = task.item
    numbers, send = count(), _limited(worker.send, lesson.seconds)

    def may_call() -> bool:
        send(Stage(f"{CALL}{(number := next(numbers))}"))
        return number not in lesson.fatal_calls

    if started := _start(lesson.start, worker):
        example = Example(started[0].problem, started[0].backend, may_call)
        facts = learn_facts(example, worker.settings, lesson.is_wanted)
        changes = changes_for(example, facts) if lesson.is_wanted else ()
        facts.space = replace(facts.space, changes=changes)
        worker.send(Learned(facts.space, example.is_own_reference, pickle.dumps(facts)))
    return Done()


@silenced()
def attempt(task: Task, worker: Worker) -> Done:
    request: Attempt = task.item
    started = _start(request.start, worker)
    assert started
    example, worker = started[0], replace(started[1], send=_limited(worker.send, request.seconds))
    variation = request.variation
    try:
        draft = variation and build(example, _facts_in(request.facts), variation)
        problem = draft.problem() if draft else example.problem
    except Exception as error:  # the predicate, or a reference asked for the shape of `out`
        if not isinstance(error, IllegalError):
            log_error("an input that could not be built", error)
        worker.send(Tried("illegal", describe(error)))
        return Done()
    worker.send(Built(_summary(problem), tuple(_implied(draft)) if draft else ()))
    make_trial: Callable[..., Trial] = VariedTrial if draft else Trial
    if task.script_for:
        make_trial = _scripting(task, example, problem, worker)
    # NaN and infinity have had their turn with the example.
    probes = {name: each for name, each in worker.probes.items() if name != "special"}
    trial = make_trial(problem, worker.backend, Standard(), probes, worker.send)
    if not (variation and draft and isinstance(trial, VariedTrial)):
        trial.begin(problem.arguments.tensors)
        return run_probes(trial, False, lambda error: False)
    trial.takes_nan, trial.is_hasty = example.has_odd_answer, request.is_hasty
    if not any(each.kind in ("scale down", "edge", "value") for each in variation.changes):
        trial.negligible = 2.0**-22 * min(1.0, example.least_output)
    # The example is exact enough, so only a narrower dtype or a long sum can be about precision.
    is_long = not variation.ways and max(variation.sizes, default=0) > 1000
    advises = not request.is_hasty and (is_long or variation.ways == ["dtypes"])
    trial.standard = Standard(advises=advises)
    trial.resizes = example.answer.reshaped
    trial.is_magnified = any(
        each.kind.startswith(("scale up", "offset")) for each in variation.changes
    )
    trial.is_narrowed = any(each.value == "fp16" for each in variation.changes)
    trial.setup = Setup(draft.layouts, hide_offset=not any(e.shift for e in draft.layouts.values()))
    # An operator that is its own reference can only differ from itself under the probes.
    is_small = sum(each.numel() for each in problem.arguments.tensors) <= _SMALL
    is_thorough = THOROUGH in variation.changes or (example.is_own_reference and is_small)
    worker.send(_try(trial, is_thorough, example.is_own_reference))
    return Done(tainted=trial.is_tainted)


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
        names = ["memory"] * is_own_reference + ["gradients"] + ["contract"] * bool(problem.batched)
        for probe in filter(None, map(trial.probes.get, names)):
            probe.examine(trial)
    return Tried("failed" if trial.has_failed else "passed", is_suspicious=trial.is_suspicious)


@dataclass(frozen=True)
class _Capturing(Worker):
    """Takes a source's problem in place of examining it."""

    taken: list[tuple[Problem, Worker]] = field(default_factory=list)

    def examine(self, task: Task, problem: Problem, **options: Any) -> Done:
        self.taken.append((self.as_stated(problem), self))
        return Done()


def _start(start: Start, worker: Worker) -> tuple[Example, Worker] | None:
    """The example, and the worker as its source has set it up. None if the source skips it."""
    if (key := start.search) not in _started:
        _started.clear()
        capturing = _Capturing(worker.settings, worker.code, worker.backend, worker.probes)
        capturing.run(replace(start.task, is_varied=True))
        for problem, ready in capturing.taken:
            _started[key] = Example(problem, ready.backend), ready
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


def _scripting(task: Task, example: Example, problem: Problem, worker: Worker) -> Any:
    from trueport.check.scripts.callees import Callees
    from trueport.check.scripts.writer import ScriptingTrial

    class ScriptingVariedTrial(ScriptingTrial, VariedTrial):
        pass

    request: Attempt = task.item
    facts = _facts_in(request.facts)
    earlier = [build(example, facts, each).problem() for each in request.earlier]
    callees = Callees.of(worker.settings, problem, earlier)
    kind = ScriptingVariedTrial if request.variation else ScriptingTrial
    return partial(kind, wanted=task.script_for or "", callees=callees)
