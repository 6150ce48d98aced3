"""Known findings, accepted where they were seen, so that only new ones fail a run."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trueport.errors import InputError, describe
from trueport.report.codes import Code, Codes
from trueport.report.files import read_within, replacing
from trueport.report.model import CaseResult, Contents, Finding
from trueport.report.text import listed

FORMAT = 1
MAX_BYTES = 64 << 20

CODES = Codes(
    {
        "baseline-outdated": Code(
            "note",
            "Findings that [the baseline](../how-to/ci.md#accept-known-findings) accepts "
            "did not show.",
            why="If one came back, it would be accepted.",
            fix="Run again with --update-baseline.",
        )
    }
)

_Key = tuple[str, str, str, str]


class _Entry(BaseModel):
    """Accepts one finding. `places` are its cases or subjects, if more than its own subject."""

    model_config = ConfigDict(extra="forbid", populate_by_name=True)

    subject: str
    code: str
    severity: Literal["error", "warning"]
    cause: str = ""
    reason: str = ""
    places: list[str] = Field([], alias="in")

    @property
    def key(self) -> _Key:
        return self.subject, self.code, self.severity, self.cause

    @property
    def covered(self) -> list[str]:
        return self.places or [self.subject]


class _File(BaseModel):
    format: Literal[1]
    accepted: list[_Entry]


def read_baseline(path: Path) -> list[_Entry]:
    try:
        return _File.model_validate(json.loads(read_within(path, MAX_BYTES, "a baseline"))).accepted
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such baseline; --update-baseline writes it") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([".".join(map(str, first["loc"])), first["msg"]]).removeprefix(": ")
        raise InputError(f"{path}: not a baseline of format {FORMAT}: {problem}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a baseline: {describe(error)}") from None


def write_baseline(report: Contents, path: Path) -> None:
    """Reasons are kept, and so is what was accepted for cases that this report has not run."""
    ran, known = _places_run(report), _by_key(read_baseline(path) if path.exists() else [])
    entries = []
    for finding, places in zip(report.findings, _places(report), strict=True):
        if finding.severity != "note":
            old = _take(known[_key(finding)], places)
            places = [*(each for each in (old.places if old else ()) if each not in ran), *places]
            entries.append(_entry(_key(finding), old.reason if old else "", places))
    for old in (each for alike in known.values() for each in alike):
        if unrun := [each for each in old.covered if each not in ran]:
            entries.append(_entry(old.key, old.reason, unrun))
    lines = [
        json.dumps(each.model_dump(by_alias=True, exclude_defaults=True))
        for each in sorted(entries, key=lambda each: each.key)
    ]
    with replacing(path) as file:
        file.write(f'{{"format": {FORMAT}, "accepted": [\n' + ",\n".join(lines) + "\n]}\n")


def apply_baseline(
    report: Contents, path: Path
) -> tuple[list[Finding], list[CaseResult], list[Finding]]:
    """The findings and results as the baseline leaves them, and notes about the baseline."""
    known, findings = _by_key(read_baseline(path)), []
    for finding, places in zip(report.findings, _places(report), strict=True):
        entry = _take(known[_key(finding)], places)
        findings.append(_judged(finding, places, entry, path) if entry else finding)
    results = [
        replace(each, status="skipped") if _is_excused(each, findings) else each
        for each in report.results
    ]
    ran = _places_run(report)
    unseen = [each for alike in known.values() for each in alike if ran.issuperset(each.covered)]
    return findings, results, [_outdated(unseen, path)] if unseen else []


def _judged(finding: Finding, places: list[str], entry: _Entry, path: Path) -> Finding:
    covered = set(entry.covered)
    if new := [each for each in places if each not in covered]:
        message = f"{finding.message}; the baseline has it, but not in {listed(new, 1)}"
        return replace(finding, message=message)
    reason = f": {entry.reason}" if entry.reason else ""
    return replace(finding, severity="note", accepted=f"{finding.severity}, by {path}{reason}")


def _is_excused(result: CaseResult, findings: list[Finding]) -> bool:
    """Such a case has not passed, so it counts as skipped, like an expected failure in pytest."""
    own = [findings[position] for position in result.findings]
    has_error = any(each.severity == "error" for each in own)
    return result.status == "failed" and not has_error and any(each.accepted for each in own)


def _outdated(unseen: list[_Entry], path: Path) -> Finding:
    shown = ", ".join(f"{each.code} of {each.subject}" for each in unseen[:5])
    message = f"{len(unseen):,} of its findings did not show: {shown}"
    return CODES.finding("baseline-outdated", str(path), message, count=len(unseen))


def _entry(key: _Key, reason: str, places: list[str]) -> _Entry:
    fields = dict(zip(("subject", "code", "severity", "cause"), key, strict=True))
    places = [] if set(places) == {fields["subject"]} else [*dict.fromkeys(places)]
    return _Entry.model_validate(fields | {"reason": reason, "places": places})


def _key(finding: Finding) -> _Key:
    return finding.subject, finding.code, finding.severity, finding.cause or ""


def _by_key(entries: list[_Entry]) -> defaultdict[_Key, list[_Entry]]:
    grouped = defaultdict(list)
    for each in entries:
        grouped[each.key].append(each)
    return grouped


def _take(alike: list[_Entry], places: list[str]) -> _Entry | None:
    """Removes the entry that fits best."""
    if not alike:
        return None
    alike.remove(best := min(alike, key=lambda each: len(set(places) - set(each.covered))))
    return best


def _place(result: CaseResult, report: Contents) -> str:
    return f"{Path(result.file).name}:{result.id}" if report.stable_ids else result.subject


def _places(report: Contents) -> list[list[str]]:
    """For each finding, where it was seen."""
    places: list[list[str]] = [[] for _ in report.findings]
    for result in report.results:
        for position in result.findings:
            places[position].append(_place(result, report))
    return [seen or [each.subject] for each, seen in zip(report.findings, places, strict=True)]


def _places_run(report: Contents) -> set[str]:
    ran = [each for each in report.results if each.status != "skipped"]
    return {_place(each, report) for each in ran} | {each.subject for each in ran}
