"""A sweep's report: one result for each operator, whether or not it could be called."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from trueport.check.codes import CODES
from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Outcome, Task
from trueport.check.reporting import ReportBuilder
from trueport.check.settings import SweepSettings, exactly
from trueport.check.sources.sweep.samples import Sample
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Status
from trueport.report.text import counted

_COMMON = "unsupported", "explored"
_MOST_NAMES = 250  # in one message; the results hold them all


class SweepReportBuilder(ReportBuilder):
    def __init__(self, settings: SweepSettings) -> None:
        super().__init__(partial(_locate, settings))
        self.operators: Sequence[str] = ()
        self._budget = settings.budget
        self._explored: set[str] = set()
        self._backend = settings.backend
        self._unsupported: dict[str, set[str]] = defaultdict(set)  # operators, by cause

    def add(self, outcome: Outcome) -> None:
        sample: Sample = outcome.task.item
        if sample.is_doubtful and any(each.cause == OUTSIDE_THE_KERNEL for each in outcome.errors):
            outcome = replace(outcome, observations=[], skipped=True)  # the guess was invalid
        if sample.is_unchecked and outcome.errors:
            outcome = replace(outcome, observations=[*map(_doubted, outcome.errors)], skipped=True)
        # These are so common that each kind gets one finding for all operators.
        for each in outcome.observations:
            if each.code == "unsupported":
                self._unsupported[each.cause].add(outcome.subject)
            elif each.code == "explored" and each.severity == "note":
                self._explored.add(outcome.subject)
        rest = [each for each in outcome.observations if each.code not in _COMMON]
        super().add(replace(outcome, observations=rest))

    def report(self, interrupted: bool = False) -> Report:
        by_sample = super().report(interrupted)
        statuses: dict[str, set[Status]] = defaultdict(set)
        positions: dict[str, set[int]] = defaultdict(set)
        calls: dict[str, list[CaseResult]] = defaultdict(list)
        for result in by_sample.results:
            calls[result.subject].append(replace(result, file=result.subject.partition("::")[0]))
            statuses[result.subject].add(result.status)
            positions[result.subject].update(result.findings)
        operators = sorted(statuses) if interrupted else self.operators
        skipped = {name for name in operators if statuses[name] <= {"skipped"}}
        lacking = skipped & self._unsupported["kernel"]
        findings, uncalled = list(by_sample.findings), skipped - lacking
        refusing = self._unsupported["layout"]
        for names, kind, start in (
            (uncalled, "no-valid-call", "no valid call was found for"),
            (lacking, "unsupported/operators", f"{self._backend} does not implement"),
            (refusing, "unsupported/layouts", "some layout is refused with an error by"),
            (self._explored, "explored", f"up to {self._budget:,} other inputs were tried on"),
        ):
            for name in names:
                positions[name].add(len(findings))
            findings += [_listing(kind, names, start)] if names else []
        results = [
            CaseResult(
                name.partition("::")[0],
                number,
                name,
                "skipped" if name in skipped else min(statuses[name]),  # failed before passed
                tuple(sorted(positions[name])),
                calls=tuple(calls[name]) or None,
            )
            for number, name in enumerate(operators)
        ]
        return replace(by_sample, findings=findings, results=results)


def _doubted(error: Observation) -> Observation:
    message = f"on a guessed call that it does not refuse, and that may be invalid: {error.message}"
    return replace(error, severity="warning", message=message)


def _locate(settings: SweepSettings, example: Observation, task: Task) -> tuple[str, str]:
    sample: Sample = task.item
    command = ["trueport", "sweep", *replace(settings, op=(exactly(sample.name),)).flags()]
    return f"{sample.origin} ({sample.summary})", shlex.join(command)


def _listing(kind: str, names: set[str], start: str) -> Finding:
    namespaces = sorted({name.partition("::")[0] for name in names})
    shown = sorted(names)
    if len(shown) > _MOST_NAMES:
        shown = [*shown[:5], "and the others that --json lists with this finding"]
    subject = next(iter(names)) if len(names) == 1 else ", ".join(namespaces)
    message = f"{start} {counted(len(names), 'operator')}: {', '.join(shown)}"
    return CODES.finding(kind, subject, message, count=len(names))
