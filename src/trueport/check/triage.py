"""Telling a case's own fault from one that an earlier call left behind in the process."""

from dataclasses import replace

from trueport.check.messages import SECOND_DRAW, Observation, Task
from trueport.check.pool.scheduler import Outcome


class Triage:
    """Each kind of error is confirmed once in a fresh process, and believed from then on."""

    def __init__(self) -> None:
        self._confirmed: set[tuple[str, tuple[str, ...]]] = set()

    def second_try(self, outcome: Outcome) -> Task | None:
        if outcome.task.first_draw:
            return None
        doubted = [
            each for each in outcome.errors if (outcome.subject, each.key) not in self._confirmed
        ]
        if any(each.cause == SECOND_DRAW for each in doubted):
            return replace(outcome.task, first_draw=1)
        if outcome.history and any(each.code != "timeout" for each in doubted):
            return outcome.task
        return None

    def settle(self, outcome: Outcome) -> Outcome:
        """The outcome to report, given the one before it, if that was tried again."""
        earlier = outcome.earlier
        if earlier and outcome.task.first_draw:
            outcome = self._by_second_draw(earlier, outcome)
        elif earlier and not outcome.errors:
            return replace(outcome, observations=[*outcome.observations, _inherited(earlier)])
        self._confirmed |= {(outcome.subject, each.key) for each in outcome.errors}
        return outcome

    def _by_second_draw(self, earlier: Outcome, alone: Outcome) -> Outcome:
        """Data that is wrong even in a first call shows a fault of values, not of state."""
        observations = [
            replace(each, cause="") if each.cause == SECOND_DRAW else each
            for each in earlier.observations
            if not (each.cause == SECOND_DRAW and alone.errors)
        ]
        observations += [
            replace(each, message=f"with a second draw of the data, {each.message}")
            for each in alone.errors
        ]
        return replace(earlier, observations=observations)


def _inherited(outcome: Outcome) -> Observation:
    error = outcome.errors[0]
    return replace(
        error,
        code="crash" if error.code == "crash" else "stateful",
        cause="inherited",
        message=f"right in a fresh process, but after other cases {error.message}",
        after=tuple(outcome.history),
    )
