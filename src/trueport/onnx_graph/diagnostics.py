"""Findings about the tensors and layers of a model, and the report that they make."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from trueport.report import CaseResult, Finding, Report
from trueport.report.codes import Codes
from trueport.report.model import Severity, Status
from trueport.report.pictures import Profile
from trueport.report.text import listed


class Diagnostic(NamedTuple):
    finding: Finding
    subjects: Sequence[str] = ()  # whose results point to it

    @property
    def is_error(self) -> bool:
        return self.finding.severity == "error"


class GraphCodes(Codes):
    def one(
        self,
        kind: str,
        subject: object,
        message: str,
        measures: Mapping[str, float] | None = None,
        subjects: Sequence[str] = (),
        **details: Any,
    ) -> Diagnostic:
        finite = {k: float(v) for k, v in (measures or {}).items() if math.isfinite(v)} or None
        finding = self.finding(kind, str(subject), message, measures=finite, **details)
        return Diagnostic(finding, subjects)

    def about(self, kind: str, names: Sequence[str], message: str) -> list[Diagnostic]:
        """One finding for all these subjects, or none if there are none."""
        return [self.one(kind, names[0], message, None, names, count=len(names))] if names else []

    def listing(self, kind: str, names: Sequence[str], lead: str) -> list[Diagnostic]:
        """The same, with a message that ends in the names."""
        return self.about(kind, names, f"{lead} {listed(names)}")


def statuses_of(
    subjects: Iterable[str], found: Iterable[Diagnostic], skipped: Iterable[str] = ()
) -> dict[str, Status]:
    """A subject fails if an error is about it."""
    statuses: dict[str, Status] = dict.fromkeys(subjects, "passed")
    statuses |= dict.fromkeys(skipped, "skipped")
    return statuses | {name: "failed" for each in found if each.is_error for name in each.subjects}


def build_report(
    file: Path,
    statuses: Mapping[str, Status],
    found: Iterable[Diagnostic],
    profile: Profile | None = None,
) -> Report:
    """A report with one result for each subject."""
    ordered = sorted(found, key=lambda each: get_args(Severity).index(each.finding.severity))
    positions: dict[str, list[int]] = {}
    for position, (_, subjects) in enumerate(ordered):
        for subject in subjects:
            positions.setdefault(subject, []).append(position)
    results = [
        CaseResult(str(file), number, subject, status, tuple(positions.get(subject, ())))
        for number, (subject, status) in enumerate(statuses.items())
    ]
    return Report(findings=[each.finding for each in ordered], results=results, profile=profile)
