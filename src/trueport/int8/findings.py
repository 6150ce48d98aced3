"""Making the findings and reports of the INT8 commands."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from trueport.int8.codes import KINDS
from trueport.int8.formats.tensorrt import DEFAULT_VERSION, LABEL, header_for
from trueport.int8.ranges import Ranges
from trueport.onnx_graph.messages import counted
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status
from trueport.report.pictures import Profile


def finding(
    kind: str,
    subject: object,
    message: str,
    count: int = 1,
    measures: Mapping[str, float] | None = None,
) -> Finding:
    severity, why, fix = KINDS[kind]
    return Finding(
        code=kind.partition("/")[0],
        severity=severity,
        subject=str(subject),
        message=message,
        why=why,
        fix=fix,
        count=count,
        measures={k: float(v) for k, v in (measures or {}).items() if math.isfinite(v)} or None,
    )


def written(ranges: Ranges, path: Path, to: str, origin: str) -> Finding:
    kind, message = "written", f"{counted(len(ranges.amax), 'range')} {origin}, as {to}"
    if to == "tensorrt":
        message += f" with the header {ranges.header or header_for(DEFAULT_VERSION)}"
        if ranges.header is None:
            kind = "written/version"
        elif not ranges.header.endswith(LABEL):
            kind = "written/label"
    return finding(kind, path, message)


Diagnostic = tuple[Finding, Sequence[str]]  # a finding, and the subjects whose results point to it


def build_report(
    file: Path,
    statuses: Mapping[str, Status],
    diagnostics: Iterable[Diagnostic],
    profile: Profile | None = None,
) -> Report:
    """A report with one result for each subject."""
    ordered = sorted(
        diagnostics, key=lambda diagnostic: get_args(Severity).index(diagnostic[0].severity)
    )
    positions: dict[str, list[int]] = {}
    for position, (_, subjects) in enumerate(ordered):
        for subject in subjects:
            positions.setdefault(subject, []).append(position)
    results = [
        CaseResult(str(file), number, subject, status, tuple(positions.get(subject, ())))
        for number, (subject, status) in enumerate(statuses.items())
    ]
    return Report(findings=[each for each, _ in ordered], results=results, profile=profile)


def about(
    kind: str, names: Sequence[str], message: str, measures: Mapping[str, float] | None = None
) -> list[Diagnostic]:
    """One finding for all these subjects, or none if there are none."""
    return [(finding(kind, names[0], message, len(names), measures), names)] if names else []


def statuses_of(subjects: Iterable[str], diagnostics: Iterable[Diagnostic]) -> dict[str, Status]:
    """A subject fails if an error is about it."""
    failed = {name for cause, names in diagnostics if cause.severity == "error" for name in names}
    return {name: "failed" if name in failed else "passed" for name in subjects}
