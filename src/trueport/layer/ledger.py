"""Collecting findings and results into a report."""

from collections.abc import Iterable

from trueport.layer.codes import CODES
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status
from trueport.schema import Position
from trueport.schema.reading import Reading, qualify

_ORDER = {"error": 0, "warning": 1, "note": 2}


def finding(
    code: str, severity: Severity, subject: str, message: str, at: Position | None, count: int = 1
) -> Finding:
    place = {"where": str(at), "line": at.line} if at else {}
    return CODES.finding(code, subject, message, severity=severity, count=count, **place)


class Ledger:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.results: list[tuple[Position, str, Status, list[Finding]]] = []

    def add(self, *findings: Finding) -> None:
        """Findings that belong to no result."""
        self.findings += findings

    def judge(
        self, subject: str, at: Position | None, found: Iterable[Finding], *, skipped: bool = False
    ) -> None:
        findings = list(found)
        status: Status = "skipped" if skipped else "passed"
        if any(each.severity == "error" for each in findings):
            status = "failed"
        # An operator that was read from the dispatcher has no line, so it gets a running number.
        at = at or Position(subject.partition("::")[0], len(self.results))
        self.results.append((at, subject, status, findings))
        self.add(*findings)

    def admit_unread(self, reading: Reading) -> None:
        """One finding for the definitions that were not read, and a skipped result for each."""
        if not reading.unread:
            return
        at, count = reading.unread[0].position, len(reading.unread)
        told = finding("unread-schema", "warning", at.file, reading.describe_unread(), at, count)
        for each in reading.unread:
            self.judge(qualify("?", each.namespace), each.position, [told], skipped=True)

    def report(self) -> Report:
        findings = sorted(dict.fromkeys(self.findings), key=lambda each: _ORDER[each.severity])
        places = {each: place for place, each in enumerate(findings)}
        results = [
            CaseResult(at.file, at.line, subject, status, tuple(sorted({places[f] for f in own})))
            for at, subject, status, own in self.results
        ]
        return Report(findings=findings, results=results)
