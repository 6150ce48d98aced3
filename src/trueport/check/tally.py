"""Gathering outcomes into a report, with one finding for each cause."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from trueport.check.codes import CODES, PROBES, kind_of, probe_of
from trueport.check.known import KNOWN
from trueport.check.messages import Observation, Task
from trueport.check.pool.scheduler import Outcome
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status

Locate = Callable[[Observation, Task], tuple[str | None, str | None]]


class _Kind(NamedTuple):
    """What many results share, kept once."""

    file: str
    subject: str
    status: Status
    causes: tuple[tuple[str, ...], ...]
    dtype: str | None
    probes: tuple[str, ...]


@dataclass
class _Cause:
    """The example is the smallest case, so that it does not depend on which finished first."""

    subject: str
    example: Observation
    task: Task
    count: int = 0
    saved: tuple[Path, ...] = ()


class Tally:
    def __init__(self, locate: Locate, in_order_of_cases: bool = False) -> None:
        """`locate` says where an example is, and gives the command that repeats it.

        In a program the first fault matters most, so there the earliest case is the example.
        """
        self._locate, self._in_order = locate, in_order_of_cases
        self._causes: dict[tuple[str, ...], _Cause] = {}
        self._kinds: dict[_Kind, _Kind] = {}
        self._results: list[tuple[int, int, _Kind]] = []

    def add(self, outcome: Outcome) -> None:
        task, keys = outcome.task, []
        for each in {each.key: each for each in reversed(outcome.observations)}.values():
            keys.append((outcome.subject, *each.key))
            cause = self._causes.setdefault(keys[-1], _Cause(outcome.subject, each, task))
            cause.count += 1
            if not self._in_order and _rank(each, task) < _rank(cause.example, cause.task):
                cause.example, cause.task = each, task
        status: Status = "failed" if outcome.errors else "skipped" if outcome.skipped else "passed"
        kind = _Kind(
            str(task.file), outcome.subject, status, tuple(keys), task.case.dtype, outcome.probes
        )
        self._results.append((task.position, task.case.id, self._kinds.setdefault(kind, kind)))

    def save_errors(self, save: Callable[[str, Observation, Task], tuple[Path, ...]]) -> None:
        for cause in self._causes.values():
            if cause.example.severity == "error" and not cause.example.after:
                cause.saved = save(cause.subject, cause.example, cause.task)

    def report(self, interrupted: bool = False) -> Report:
        def order(key: tuple[str, ...]) -> tuple[int, int, tuple[str, ...]]:
            cause = self._causes[key]
            severity = get_args(Severity).index(cause.example.severity)
            return severity, cause.task.position if self._in_order else 0, key

        keys = sorted(self._causes, key=order)
        places = {key: place for place, key in enumerate(keys)}
        shared = {kind: tuple(sorted(places[key] for key in kind.causes)) for kind in self._kinds}
        self._results.sort(key=lambda result: result[0])
        return Report(
            findings=[self._finding(self._causes[key]) for key in keys],
            results=[
                CaseResult(
                    kind.file,
                    case,
                    kind.subject,
                    kind.status,
                    shared[kind],
                    dtype=kind.dtype,
                    probes=kind.probes,
                )
                for _, case, kind in self._results
            ],
            interrupted=interrupted,
            probes=tuple(PROBES),
        )

    def _finding(self, cause: _Cause) -> Finding:
        example, task = cause.example, cause.task
        kind = kind_of(example.code, example.cause)
        where, command = self._locate(example, task)
        return Finding(
            code=example.code,
            severity=example.severity,
            subject=cause.subject,
            message=example.message,
            cause=None if example.severity == "note" else example.cause or None,
            why=CODES[kind].why,
            fix=None if example.cause == KNOWN else CODES[kind].fix,
            where=where,
            count=cause.count,
            index=example.index,
            expected=example.expected,
            actual=example.actual,
            pattern=example.pattern,
            repeat=None if example.severity == "note" else command,
            saved=tuple(map(str, cause.saved)) or None,
            probe=probe_of(kind),
            elements=example.elements,
            memory=example.memory,
        )


def _rank(observation: Observation, task: Task) -> tuple[int, ...]:
    """A case of a few dozen elements shows a pattern; one of three does not."""
    elements = max(task.case.elements, 64)
    return len(observation.after), observation.pattern is None, elements, task.position
