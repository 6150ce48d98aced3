"""One search: from the outcome of an example to that of all the inputs around it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from trueport.check.codes import severity_of
from trueport.check.messages import Observation, Outcome, Task
from trueport.check.search import wording
from trueport.check.search.kept import Kept
from trueport.check.search.plan import Plan
from trueport.check.search.reduction import Condition, Reduction
from trueport.check.search.requests import LEARN, RUN_SCRIPT, Calling, Learned, Lesson, Script
from trueport.check.search.sequences import find_relapse
from trueport.check.search.space import REDRAWN, THOROUGH, Space, Variation
from trueport.check.search.tester import Result, Tester, symptom_of
from trueport.check.workers.runner import Runner
from trueport.errors import InputError, describe

_LEAST_SECONDS = 3.0  # that a call may take
_PATIENCE = 4  # times as long, before a slow call counts as a hang
_MOST_FATAL_CALLS = 12
_MOST_INQUIRIES = 12  # into failures, of which each takes many calls
_MOST_MENTIONS = 2
_REDRAWS = 4
_BY_WAY = {"aliases": "wrong-when-aliased", "layouts": "layout-dependent"}


def search(
    runner: Runner,
    example: Outcome,
    budget: int,
    folder: Path | None = None,
    seconds: float = 0.0,
    advance: Callable[[int], None] = lambda done: None,
) -> Outcome:
    """`example` has taken `seconds`. Failures and their scripts are kept in `folder`."""
    began = time.monotonic() - seconds
    learned = _learn(runner, example.task, max(_LEAST_SECONDS, 5 * seconds))
    if learned is None:
        note = Observation.of("explored", "no other input was tried: nothing could be learned")
        return replace(
            example, observations=[*example.observations, replace(note, severity="warning")]
        )
    limit = max(_LEAST_SECONDS, 3 * (time.monotonic() - began))
    tester = Tester(runner, example.task, learned, limit)
    explorer = _Explorer(tester, Plan(learned.space, budget, runner.settings.seed))
    kept = folder and Kept(folder, example.subject, learned.space)
    if explorer.begin_with(example.errors) and budget:
        explorer.try_all(kept.read() if kept else [], budget, advance)
    observations = [each for each in example.observations if each.severity != "error"]
    observations += explorer.observations(kept)
    if budget and explorer.results:
        observations.append(
            Observation.of("explored", wording.coverage(learned.space, explorer.results))
        )
    return replace(example, observations=observations)


def _learn(runner: Runner, start: Task, seconds: float) -> Learned | None:
    """A call that ends the process is passed over in the next."""
    lesson = Lesson(start, seconds)
    while len(lesson.fatal_calls) < _MOST_FATAL_CALLS:
        outcome = runner.run_one(Task(LEARN, lesson, name="lesson"))
        calls = outcome.all_of(Calling)
        if outcome.all_of(Learned) or not (calls and outcome.errors):
            return next(iter(outcome.all_of(Learned)), None)
        lesson = replace(lesson, fatal_calls=(*lesson.fatal_calls, calls[-1].number))
    return None


@dataclass
class _Fault:
    """One cause. With no calls, it is the example's own."""

    observation: Observation
    seen_as: str  # the code under which a worker reports it
    calls: tuple[Variation, ...] = ()
    conditions: list[Condition] = field(default_factory=list)


class _Explorer:
    def __init__(self, tester: Tester, plan: Plan) -> None:
        self._tester, self._plan, self._space = tester, plan, plan.space
        self._faults: list[_Fault] = []
        self._inquiries, self._is_over = 0, False
        self.results: list[Result] = []

    def begin_with(self, errors: Sequence[Observation]) -> bool:
        """Takes the example's own. Returns whether other inputs can show anything more."""
        plain = self._plan.home
        for error in errors:
            symptom = symptom_of(error)
            again = None if symptom in ("timeout", "stateful") else self._tester.afresh(plain)
            if again and again.error_with(symptom) and symptom not in self._tester.ignored:
                self._explain(again, symptom)
            else:
                self._faults.append(_Fault(error, error.code))
            self._tester.ignored.add(symptom)
        return not {"wrong-values", "stateful", "crash", "timeout"} & self._tester.ignored

    def try_all(
        self, kept: Iterable[Sequence[Variation]], budget: int, advance: Callable[[int], None]
    ) -> None:
        candidates = islice(chain(*kept, self._plan), 20 * budget)
        for variation in islice(filter(self._is_open, candidates), budget):
            history = self._tester.history
            self.results.append(result := self._tester.run(variation))
            if result.errors:
                self.results[-1] = self._inquire(result, history)
            self._plan.note(self.results[-1])
            advance(len(self.results))
            if self._is_over or self._inquiries >= _MOST_INQUIRIES:
                return

    def observations(self, kept: Kept | None) -> list[Observation]:
        scripts = [kept and self._script(each) for each in self._faults]
        found = []
        try:
            if kept:
                kept.write([each.calls for each in self._faults if each.calls])
            for fault, script in zip(self._faults, scripts, strict=True):
                error = fault.observation
                saved = kept.save(script, f"{error.code} {error.cause}") if kept and script else ()
                found.append(replace(error, saved=saved, message=error.message + _others(fault)))
        except (OSError, InputError) as error:
            note = Observation.of(
                "unsupported", f"failures were not kept: {describe(error)}", "kept"
            )
            return [*(each.observation for each in self._faults), note]
        return found

    def _is_open(self, variation: Variation) -> bool:
        """Whether a failure there would be news."""
        variation = self._space.settled(variation)
        if "layout-dependent" in self._tester.ignored and "layouts" in _ways(variation):
            return False
        conditions = (each for fault in self._faults for each in fault.conditions)
        return not any(
            each.covers(variation)
            for each in conditions
            if each.symptom not in self._tester.ignored
        )

    def _inquire(self, failure: Result, history: Sequence[Variation]) -> Result:
        """Returns what a fresh process makes of the input."""
        tester, symptom = self._tester, symptom_of(failure.errors[0])
        self._inquiries += 1
        usual = tester.seconds
        tester.seconds *= _PATIENCE
        again = tester.afresh(failure.variation)
        if symptom != "timeout" or again.errors:  # or else the kernel is merely slow
            tester.seconds = usual
        if again.errors:
            self._explain(again, symptom_of(again.errors[0]))
        elif again.verdict == "passed" and symptom != "timeout":
            self._explain_state(failure, symptom, history)
        return again

    def _explain(self, failure: Result, symptom: str) -> None:
        reduction = Reduction(self._tester, self._plan, failure, symptom)
        is_rare = symptom in ("wrong-values", "wrong-gradient") and not self._recurs(
            failure, symptom
        )
        condition = reduction.condition()
        result = self._tester.afresh(condition.smallest.variation)
        error = result.error_with(symptom)
        if error is None:
            result, error = failure, failure.error_with(symptom)
        assert error
        doubt = result.doubt(error) or "it did not happen with other data" * is_rare
        ways = _ways(result.variation)
        code = next((_BY_WAY[each] for each in ways & _BY_WAY.keys()), error.code)
        code = "doubtful-input" if doubt else code if symptom == "wrong-values" else error.code
        cause = error.cause if symptom in ("crash", "timeout") else ""
        observation = replace(
            error,
            code=code,
            severity=severity_of(code, cause),
            message=f"{wording.sentence(condition)}: {error.message}{doubt and f'; but {doubt}'}",
            cause=cause or ", ".join(sorted(_roots(condition, self._space))),
            where=result.summary,
        )
        fault = _Fault(observation, error.code, (result.variation,), [condition])
        same = next((each for each in self._faults if self._share_a_cause(each, fault)), None)
        if same:
            same.conditions.append(condition)
        else:
            self._faults.append(fault)
        self._is_over |= (
            symptom == "timeout"
            or (not (wording.when(condition) or doubt or self._tester.ignored)
            and symptom == "wrong-values")
        )

    def _recurs(self, failure: Result, symptom: str) -> bool:
        """A tie or a cancellation is an accident of one draw, and a fault is not."""
        variation = failure.variation.with_changes([REDRAWN])
        others = (replace(variation, seed=variation.seed + n) for n in range(1, _REDRAWS + 1))
        return not self.results or any(
            self._tester.run(each).error_with(symptom) for each in others
        )

    def _explain_state(self, failure: Result, symptom: str, history: Sequence[Variation]) -> None:
        relapse = find_relapse(self._tester, failure, symptom, history, self._plan.home.sizes)
        if relapse and (error := relapse.result.error_with(symptom)):
            after = wording.after(relapse, self._space)
            observation = replace(
                error,
                code="crash" if symptom == "crash" else "stateful",
                message=f"right in a fresh process, but wrong {after}: {error.message}",
                cause="inherited",
                where=relapse.result.summary,
            )
            calls = *relapse.earlier, relapse.result.variation
            self._faults.append(_Fault(observation, error.code, calls))
            self._is_over = True  # every later input would meet the state of the earlier ones

    def _share_a_cause(self, known: _Fault, new: _Fault) -> bool:
        first, second = known.observation, new.observation
        if not known.conditions or first.severity != second.severity:
            return False
        if (first.code, first.cause) == (second.code, second.cause):
            return True
        roots = {root for each in known.conditions for root in _roots(each, self._space)}
        overflow = {first.actual, second.actual} <= {"nan", "inf", "-inf"}
        return overflow or bool(roots & _roots(new.conditions[0], self._space))

    def _script(self, fault: _Fault) -> Script | None:
        """One that was seen to fail."""
        tester, code = self._tester, fault.seen_as
        *earlier, last = fault.calls or [None]
        tester.runner.pool.dismiss()
        for each in filter(None, earlier):
            tester.run(each)
        outcome = tester.outcome_of(
            last, "crash" if code == "timeout" else code, [*filter(None, earlier)]
        )
        tester.runner.pool.dismiss()
        if not (texts := outcome.all_of(str)):
            return None
        script = Script(texts[-1], *outcome.all_of(bytes)[-1:])
        if code == "timeout":  # it would take as long again
            return script
        ran = tester.runner.run_one(Task(RUN_SCRIPT, script, name="script"))
        return script if (ran.errors if code == "crash" else ran.all_of(bool)) else None


def _ways(variation: Variation) -> set[str]:
    return {each.way for each in variation.changes if each not in (THOROUGH, REDRAWN)}


def _roots(condition: Condition, space: Space) -> set[str]:
    """What a condition is about. Two that have one of these in common count as one cause."""
    changes = (each.wrong[0] for each in condition.settings)
    roots = {each.target if each.way in ("scalars", "optionals") else each.way for each in changes}
    return roots | {space.dimensions[at].name for at in condition.rule.dimensions}


def _others(fault: _Fault) -> str:
    others = list(dict.fromkeys(filter(None, map(wording.when, fault.conditions))))[1:]
    return f". Also when {', and when '.join(others[:_MOST_MENTIONS])}" if others else ""
