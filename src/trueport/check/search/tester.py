"""Trying one input after another in a worker, which remembers them as a kernel's caches do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Outcome, Task
from trueport.check.search.requests import ATTEMPT, Attempt, Built, Learned, Tried, Verdict
from trueport.check.search.space import EVERY, Change, Variation
from trueport.check.workers.runner import Runner

# One fault of indexing shows as any of these, as the sizes have it.
_WRONG_OUTPUT = "wrong-values", "wrong-metadata", "unwritten-output", "out-of-bounds-read"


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
        if doubts := [each.doubt for each in changes if each.doubt]:
            return doubts[0]
        is_mixed = any(each.kind == "dtype" and each.target != EVERY for each in changes)
        if is_mixed and error.code == "wrong-metadata":
            return "a kernel need not promote dtypes as its reference does"
        if error.code == "undeclared-alias" and "schema" not in error.message:
            return "a function may return its argument when there is nothing to do"
        return ""


@dataclass
class Tester:
    runner: Runner
    start: Task
    learned: Learned
    seconds: float  # that a call may take
    ignored: set[str] = field(default_factory=set)  # symptoms that every input is known to have
    history: list[Variation] = field(default_factory=list)  # what the worker has tried
    _results: dict[Variation, Result] = field(default_factory=dict)

    def run(self, variation: Variation) -> Result:
        variation = self.learned.space.settled(variation)
        outcome = self.outcome_of(variation)
        self.history = [*self.history * (not outcome.is_first), variation]
        (built,) = outcome.all_of(Built) or [Built("")]
        (tried,) = outcome.all_of(Tried) or [Tried("passed")]
        errors = tuple(each for each in outcome.errors if symptom_of(each) not in self.ignored)
        verdict = "failed" if errors else "passed" if tried.verdict == "failed" else tried.verdict
        result = Result(
            variation,
            verdict,
            errors,
            built.summary,
            tried.reason,
            tried.is_suspicious,
            built.implied,
        )
        # The reference itself has crashed, and no kernel has run that could be to blame.
        if outcome.is_first and errors and _is_in_the_reference(errors[0]):
            result = replace(result, verdict="illegal", errors=(), reason=errors[0].message)
        self._results[variation] = result
        return result

    def known(self, variation: Variation) -> Result:
        """Tries it only if it has not been tried."""
        return self._results.get(self.learned.space.settled(variation)) or self.run(variation)

    def afresh(self, variation: Variation, after: Sequence[Variation] = ()) -> Result:
        """In a process that has made no other calls."""
        self.runner.pool.dismiss()
        for each in after:
            self.run(each)
        return self.run(variation)

    def outcome_of(
        self,
        variation: Variation | None,
        script_for: str | None = None,
        earlier: Sequence[Variation] = (),
    ) -> Outcome:
        attempt = Attempt(self.start, self.learned.facts, variation, self.seconds, tuple(earlier))
        return self.runner.run_one(Task(ATTEMPT, attempt, name="attempt", script_for=script_for))


def symptom_of(error: Observation) -> str:
    return _WRONG_OUTPUT[0] if error.code in _WRONG_OUTPUT else error.code


def _is_in_the_reference(error: Observation) -> bool:
    return error.cause == OUTSIDE_THE_KERNEL and error.message.endswith("in the reference")
