"""The one way from outcomes to a report, with one finding for each cause."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from trueport.check.codes import CODES, PROBES, kind_of, probe_of
from trueport.check.known_faults import KNOWN
from trueport.check.messages import Observation, Outcome, Task, Timing
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status
from trueport.report.text import counted, listed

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


class ReportBuilder:
    def __init__(
        self, locate: Locate = lambda example, task: (None, None), in_order_of_cases: bool = False
    ) -> None:
        """`locate` says where an example is, and gives the command that repeats it.

        In a program the first fault matters most, so there the earliest case is the example.
        """
        self._locate, self._in_order = locate, in_order_of_cases
        self._causes: dict[tuple[str, ...], _Cause] = {}
        self._kinds: dict[_Kind, _Kind] = {}
        self._results: list[tuple[int, int, _Kind]] = []
        self._unreferenced: dict[str, dict[str, None]] = {}  # subjects, by cause
        self._timings: dict[int, tuple[float, float]] = {}  # by position
        self._speeds: dict[str, list[tuple[float, float]]] = {}  # measured, and the least mean
        self._resumed = 0

    def add(self, outcome: Outcome) -> None:
        task, keys = outcome.task, []
        self._resumed += outcome.is_resumed
        for each in {each.key: each for each in reversed(outcome.observations)}.values():
            if each.code == "own-reference":  # so common that all operators share one finding
                self._unreferenced.setdefault(each.cause, {})[outcome.subject] = None
                continue
            keys.append((outcome.subject, *each.key))
            cause = self._causes.setdefault(keys[-1], _Cause(outcome.subject, each, task))
            cause.count += 1
            if not self._in_order and _rank(each, task) < _rank(cause.example, cause.task):
                cause.example, cause.task = each, task
        status: Status = "failed" if outcome.errors else "skipped" if outcome.skipped else "passed"
        kind = _Kind(
            str(task.file), outcome.subject, status, tuple(keys), task.dtype, outcome.probes
        )
        self._results.append((task.position, task.id, self._kinds.setdefault(kind, kind)))
        for timing in outcome.all_of(Timing):
            self._timings[task.position] = timing.kernel, timing.reference
            self._speeds.setdefault(outcome.subject, []).append((timing.ratio, task.least_speed[0]))

    def save_errors(self, save: Callable[[str, Observation, Task], tuple[Path, ...]]) -> None:
        for cause in self._causes.values():
            example = cause.example
            if example.severity == "error" and not (example.after or example.where):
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
        report = Report(
            findings=[self._finding(self._causes[key]) for key in keys],
            results=[
                CaseResult(
                    kind.file,
                    case,
                    kind.subject,
                    kind.status,
                    shared[kind],
                    self._timings.get(position),
                    kind.dtype,
                    kind.probes,
                )
                for position, case, kind in self._results
            ],
            interrupted=interrupted,
            resumed=self._resumed,
            probes=tuple(PROBES),
        )
        speeds = (_speed(*each) for each in sorted(self._speeds.items()))
        alone = (_own_reference(cause, sorted(each)) for cause, each in self._unreferenced.items())
        return report.with_findings([*speeds, *alone])

    def _finding(self, cause: _Cause) -> Finding:
        example, task = cause.example, cause.task
        kind = kind_of(example.code, example.cause)
        where, command = self._locate(example, task)
        if example.where:
            where = f"{example.where}, varied from {where}" if where else example.where
        return CODES.finding(
            kind,
            cause.subject,
            example.message,
            severity=example.severity,
            cause=None if example.severity == "note" else example.cause or None,
            fix=None if example.cause == KNOWN else CODES[kind].fix,
            where=where,
            count=cause.count,
            index=example.index,
            expected=example.expected,
            actual=example.actual,
            pattern=example.pattern,
            repeat=None if example.severity == "note" else command,
            saved=tuple(map(str, cause.saved)) or example.saved or None,
            probe=probe_of(kind),
            elements=example.elements,
            memory=example.memory,
            error_map=example.error_map,
            size_map=example.size_map,
        )


def with_skips_counted(report: Report) -> Report:
    """A run in which nothing passed has a status of its own already."""
    counts = report.summary
    if report.exit_status or counts["skipped"] <= counts["passed"] + counts["failed"]:
        return report
    message = f"{counts['skipped']:,} of {len(report.results):,} were skipped"
    return report.with_findings([CODES.finding("mostly-skipped", "the run", message)])


def _own_reference(cause: str, subjects: list[str]) -> Finding:
    subject = subjects[0] if len(subjects) == 1 else counted(len(subjects), "operator")
    message = f"values were compared only with the operator's own: {listed(subjects)}"
    return CODES.finding(kind_of("own-reference", cause), subject, message, count=len(subjects))


def _rank(observation: Observation, task: Task) -> tuple[int, ...]:
    """A case of a few dozen elements shows a pattern; one of three does not."""
    elements = max(task.elements, 64)
    return len(observation.after), observation.pattern is None, elements, task.position


def _speed(subject: str, speeds: list[tuple[float, float]]) -> Finding:
    ratios, least = [ratio for ratio, _ in speeds], max(least for _, least in speeds)
    mean, low, high = statistics.fmean(ratios), min(ratios), max(ratios)
    message = (
        f"the kernel runs at {mean:.3g} times the reference's speed, as a mean over "
        f"{len(ratios):,} timed cases (from {low:.3g} to {high:.3g})"
    )
    return CODES.finding(
        "too-slow" if mean < least else "speed",
        subject,
        message + f"; standard.perf asks for {least:g}" * (mean < least),
        count=len(ratios),
        measures={"mean": mean, "least": low, "most": high},
    )
