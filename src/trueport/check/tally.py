"""Gathering outcomes into a report, with one finding for each cause."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from trueport.check.codes import advice
from trueport.check.messages import Observation, Task
from trueport.check.pool.scheduler import Outcome
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status

# What many results share, kept once: file, subject, status and the keys of the causes.
_Kind = tuple[str, str, Status, tuple[tuple[str, ...], ...]]


@dataclass
class _Cause:
    """The example is the smallest case, so that it does not depend on which finished first."""

    subject: str
    example: Observation
    task: Task
    count: int = 0


class Tally:
    def __init__(self, locate: Callable[[Observation, Task], tuple[str, str]]) -> None:
        """`locate` says where an example is, and gives the command that repeats it."""
        self._locate = locate
        self._causes: dict[tuple[str, ...], _Cause] = {}
        self._kinds: dict[_Kind, _Kind] = {}
        self._results: list[tuple[int, int, _Kind]] = []

    def add(self, outcome: Outcome) -> None:
        task, keys = outcome.task, []
        for each in {each.key: each for each in reversed(outcome.observations)}.values():
            keys.append((outcome.subject, *each.key))
            cause = self._causes.setdefault(keys[-1], _Cause(outcome.subject, each, task))
            cause.count += 1
            if _rank(each, task) < _rank(cause.example, cause.task):
                cause.example, cause.task = each, task
        status: Status = "failed" if outcome.errors else "skipped" if outcome.skipped else "passed"
        kind = str(task.file), outcome.subject, status, tuple(keys)
        self._results.append((task.position, task.case.id, self._kinds.setdefault(kind, kind)))

    def report(self, interrupted: bool = False) -> Report:
        def order(key: tuple[str, ...]) -> tuple[int, tuple[str, ...]]:
            return get_args(Severity).index(self._causes[key].example.severity), key

        keys = sorted(self._causes, key=order)
        places = {key: place for place, key in enumerate(keys)}
        shared = {kind: tuple(sorted(places[key] for key in kind[3])) for kind in self._kinds}
        self._results.sort(key=lambda result: result[0])
        return Report(
            findings=[self._finding(self._causes[key]) for key in keys],
            results=[
                CaseResult(kind[0], case, kind[1], kind[2], shared[kind])
                for _, case, kind in self._results
            ],
            interrupted=interrupted,
        )

    def _finding(self, cause: _Cause) -> Finding:
        example, task = cause.example, cause.task
        why, fix = advice(example.code, example.cause)
        where, command = self._locate(example, task)
        return Finding(
            code=example.code,
            severity=example.severity,
            subject=cause.subject,
            message=example.message,
            why=why,
            fix=fix,
            where=where,
            count=cause.count,
            index=example.index,
            expected=example.expected,
            actual=example.actual,
            pattern=example.pattern,
            repeat=None if example.severity == "note" else command,
        )


def _rank(observation: Observation, task: Task) -> tuple[int, ...]:
    """A case of a few dozen elements shows a pattern; one of three does not."""
    elements = max(task.case.elements, 64)
    return len(observation.after), observation.pattern is None, elements, task.position
