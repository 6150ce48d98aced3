"""Trying one input after another in a worker, which remembers them as a kernel's caches do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Outcome, Task
from trueport.check.search.requests import (
    ATTEMPT,
    RUN_SCRIPT,
    Attempt,
    Built,
    Learned,
    Script,
    Start,
    Tried,
    Verdict,
)
from trueport.check.search.space import EVERY, Change, Variation
from trueport.check.workers.runner import Runner

WRONG_OUTPUT = "wrong-values"
NUMERICAL = WRONG_OUTPUT, "wrong-gradient"  # any other code names a cause by itself
# One fault of indexing shows as any of these, as the sizes have it.
_WRONG_OUTPUTS = WRONG_OUTPUT, "unwritten-output", "out-of-bounds-read"


@dataclass(frozen=True)
class Result:
    variation: Variation
    verdict: Verdict
    errors: tuple[Observation, ...] = ()
    summary: str = ""
    reason: str = ""
    is_suspicious: bool = False
    implied: tuple[Change, ...] = ()

    def error_with(self, symptom: str) -> Observation | None:
        return next((each for each in self.errors if symptom_of(each) == symptom), None)

    def doubt(self, error: Observation) -> str:
        """Why the error may be no fault."""
        changes = self.variation.changes
        is_mixed = any(each.kind == "dtype" and each.target != EVERY for each in changes)
        if is_mixed and error.code == "wrong-metadata":
            return "a kernel need not promote dtypes as its reference does"
        if error.code == "undeclared-alias" and "schema" not in error.message:
            return "a function may return its argument when there is nothing to do"
        return ""


@dataclass
class Tester:
    runner: Runner
    start: Start
    learned: Learned
    seconds: float  # that a call may take
    ignored: set[str] = field(default_factory=set)  # symptoms that every input is known to have
    history: list[Variation] = field(default_factory=list)  # what the worker has tried

    def run(self, variation: Variation, is_hasty: bool = False) -> Result:
        variation = self.learned.space.settled(variation)
        # The example's time says nothing of a huge input's.
        seconds = self.runner.settings.timeout if "offsets" in variation.ways else self.seconds
        outcome = self._ask(Attempt(self.start, self.learned.facts, variation, seconds, is_hasty))
        self.history = [*self.history * (not outcome.is_first), variation]
        (built,) = outcome.all_of(Built) or [Built("")]
        (tried,) = outcome.all_of(Tried) or [Tried("passed")]
        errors = tuple(each for each in outcome.errors if symptom_of(each) not in self.ignored)
        if errors and self._is_not_the_kernels(errors[0], outcome):
            return Result(variation, "illegal", reason=errors[0].message)
        verdict = "failed" if errors else "passed" if tried.verdict == "failed" else tried.verdict
        result = Result(variation, verdict, errors, built.summary, tried.reason)
        return replace(result, is_suspicious=tried.is_suspicious, implied=built.implied)

    def afresh(self, variation: Variation, after: Sequence[Variation] = ()) -> Result:
        """In a process that has made no other calls."""
        self._begin_with(after)
        return self.run(variation)

    def script(self, calls: Sequence[Variation], code: str) -> Script | None:
        """One that was seen to fail. With no calls, it is for the example."""
        self._begin_with(earlier := tuple(calls[:-1]))
        attempt = Attempt(
            self.start, self.learned.facts, calls[-1] if calls else None, self.seconds
        )
        outcome = self._ask(
            replace(attempt, earlier=earlier), "crash" if code == "timeout" else code
        )
        self.runner.pool.dismiss()
        if not (texts := outcome.all_of(str)):
            return None
        script = Script(texts[-1], *outcome.all_of(bytes)[-1:])
        if code == "timeout":  # it would take as long again
            return script
        ran = self.runner.run_one(Task(RUN_SCRIPT, script, name="script"))
        return script if (ran.errors if code == "crash" else ran.all_of(bool)) else None

    def _is_not_the_kernels(self, error: Observation, outcome: Outcome) -> bool:
        """The reference is too slow, or has crashed before a kernel could damage the process."""
        is_first_step = outcome.is_first and error.message.endswith("in the reference")
        is_references = is_first_step and not self.learned.is_own_reference
        return error.cause == OUTSIDE_THE_KERNEL and (error.code == "timeout" or is_references)

    def _begin_with(self, calls: Sequence[Variation]) -> None:
        self.runner.pool.dismiss()
        for each in calls:
            self.run(each)

    def _ask(self, attempt: Attempt, script_for: str | None = None) -> Outcome:
        return self.runner.run_one(Task(ATTEMPT, attempt, name="attempt", script_for=script_for))


def symptom_of(error: Observation) -> str:
    return WRONG_OUTPUT if error.code in _WRONG_OUTPUTS else error.code
