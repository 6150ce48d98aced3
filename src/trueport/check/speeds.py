"""Gathering the timings of cases, and holding their mean against `standard.perf`."""

import statistics
from collections import defaultdict
from dataclasses import replace

from trueport.cases.model import Case
from trueport.check.messages import Timing
from trueport.check.pool.scheduler import Outcome
from trueport.report import Finding, Report


class Speeds:
    def __init__(self) -> None:
        self._timings: dict[tuple[str, int], tuple[float, float]] = {}
        self._ratios: dict[str, list[float]] = defaultdict(list)
        self._least_means: dict[str, float] = defaultdict(float)

    def add(self, outcome: Outcome) -> None:
        case = outcome.task.case
        for timing in outcome.yields:
            if isinstance(timing, Timing) and isinstance(case, Case):
                self._timings[str(outcome.task.file), case.id] = timing.kernel, timing.reference
                self._ratios[outcome.subject].append(timing.ratio)
                least = case.least_speed[0] if case.least_speed else 0
                self._least_means[outcome.subject] = max(self._least_means[outcome.subject], least)

    def added_to(self, report: Report) -> Report:
        if not self._timings:
            return report
        results = [
            replace(each, seconds=self._timings.get((each.file, each.id)))
            for each in report.results
        ]
        speeds = [self._finding(subject) for subject in sorted(self._ratios)]
        return replace(report, results=results).with_findings(speeds)

    def _finding(self, subject: str) -> Finding:
        ratios, least = self._ratios[subject], self._least_means[subject]
        mean, low, high = statistics.fmean(ratios), min(ratios), max(ratios)
        message = (
            f"the kernel runs at {mean:.3g} times the reference's speed, as a mean over "
            f"{len(ratios):,} timed cases (from {low:.3g} to {high:.3g})"
        )
        return Finding(
            code="too-slow" if mean < least else "speed",
            severity="error" if mean < least else "note",
            subject=subject,
            message=message + f"; standard.perf asks for {least:g}" * (mean < least),
            count=len(ratios),
            measures={"mean": mean, "least": low, "most": high},
        )
