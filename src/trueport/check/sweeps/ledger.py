"""A sweep's report: one result for each operator, whether or not it could be called."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Task
from trueport.check.pool.scheduler import Outcome
from trueport.check.settings import SweepSettings, exactly
from trueport.check.sweeps.samples import Sample
from trueport.check.tally import Tally
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status

_MOST_NAMES = 250  # in one message; the results hold them all


class Ledger:
    def __init__(self, settings: SweepSettings) -> None:
        self.operators: Sequence[str] = ()
        self._settings, self.tally = settings, Tally(self._locate)
        self._unsupported: dict[str, set[str]] = defaultdict(set)  # operators, by cause

    def add(self, outcome: Outcome) -> None:
        sample = outcome.task.case
        assert isinstance(sample, Sample)
        if sample.is_doubtful and any(each.cause == OUTSIDE_THE_KERNEL for each in outcome.errors):
            outcome = replace(outcome, observations=[], skipped=True)  # the guess was invalid
        # These are so common that each kind gets one finding for all operators.
        for each in outcome.observations:
            if each.code == "unsupported":
                self._unsupported[each.cause].add(outcome.subject)
        rest = [each for each in outcome.observations if each.code != "unsupported"]
        self.tally.add(replace(outcome, observations=rest))

    def report(self, interrupted: bool = False) -> Report:
        by_sample = self.tally.report(interrupted)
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
        findings = list(by_sample.findings)
        for names, finding in (
            (skipped - lacking, self._uncalled(skipped - lacking)),
            (lacking, _listing(lacking, "warning", f"{self._settings.backend} does not implement")),
            (refusing := self._unsupported["layout"], _refusals(refusing)),
        ):
            for name in names:
                positions[name].add(len(findings))
            findings += [finding] if names else []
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

    def _uncalled(self, names: set[str]) -> Finding:
        return replace(
            _listing(names, "warning", "no valid call was found for"),
            code="no-valid-call",
            fix="Call them in a Python script, and pass that with --examples.",
        )

    def _locate(self, example: Observation, task: Task) -> tuple[str, str]:
        sample = task.case
        assert isinstance(sample, Sample)
        command = [
            "trueport",
            "sweep",
            *replace(self._settings, op=(exactly(sample.name),)).flags(),
        ]
        return f"{sample.source} ({sample.summary})", shlex.join(command)


def _refusals(names: set[str]) -> Finding:
    finding = _listing(names, "note", "some layout is refused with an error by")
    return replace(finding, why=None)


def _listing(names: set[str], severity: Severity, start: str) -> Finding:
    namespaces = sorted({name.partition("::")[0] for name in names})
    shown = sorted(names)
    if len(shown) > _MOST_NAMES:
        shown = [*shown[:5], "and the others that --json lists with this finding"]
    return Finding(
        code="unsupported",
        severity=severity,
        subject=next(iter(names)) if len(names) == 1 else ", ".join(namespaces),
        message=f"{start} {len(names):,} operator{'s' * (len(names) != 1)}: {', '.join(shown)}",
        why="They were skipped, which is not a pass.",
        count=len(names),
    )
