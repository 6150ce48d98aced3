"""The report that every command returns, and its JSON form."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TextIO, get_args

from trueport.errors import InputError, describe
from trueport.report.files import read_within, replacing
from trueport.report.model import CaseResult, Contents, Finding, Severity
from trueport.report.pictures import LayerProfile, TensorProfile

FORMAT = 1
MAX_BYTES = 256 << 20  # of one that is read; 100,000 cases take under a tenth


@dataclass(frozen=True, kw_only=True)
class Report(Contents):
    """Findings, most severe first, and the result of each case."""

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(result.status for result in self.results)
        return {status: counts[status] for status in ("passed", "failed", "skipped")}

    @property
    def exit_status(self) -> int:
        """0 with no error, 1 with one, 2 if nothing was run, 130 if the run was interrupted."""
        if self.interrupted:
            return 130
        if any(finding.severity == "error" for finding in self.findings):
            return 1
        return 0 if self.summary["passed"] or any(each.accepted for each in self.findings) else 2

    def with_findings(self, more: Iterable[Finding]) -> "Report":
        """With further findings, each after those that are as severe."""
        merged = [*self.findings, *more]
        order = sorted(
            range(len(merged)), key=lambda at: get_args(Severity).index(merged[at].severity)
        )
        moved = {old: new for new, old in enumerate(order)}
        has_moved = order != sorted(order)  # a long run's results are too many to copy idly
        results = [_renumbered(each, moved) if has_moved else each for each in self.results]
        return replace(self, findings=[merged[at] for at in order], results=results)

    def with_baseline(self, path: str | os.PathLike[str]) -> "Report":
        """With each finding that the baseline accepts made a note."""
        from trueport.report.baseline import apply_baseline

        findings, results, notes = apply_baseline(self, Path(path))
        return replace(self, findings=findings, results=results).with_findings(notes)

    def write_baseline(self, path: str | os.PathLike[str]) -> None:
        """Accept its errors and warnings. What the file holds of other cases stays."""
        from trueport.report.baseline import write_baseline

        write_baseline(self, Path(path))

    def write_json(self, path: str | os.PathLike[str]) -> None:
        findings = _adapter(list[Finding])
        head = {
            "format": FORMAT,
            "summary": self.summary,
            "interrupted": self.interrupted,
            **({"probes": self.probes} if self.probes else {}),
            **({"stable_ids": True} if self.stable_ids else {}),
            **({"resumed": self.resumed} if self.resumed else {}),
            "findings": findings.dump_python(self.findings, exclude_none=True),
        }
        with replacing(Path(path)) as file:
            file.write(json.dumps(head, indent=1).removesuffix("\n}"))
            _write_list(file, "results", CaseResult, self.results)
            if self.profile:
                file.write(f',\n "profile": {{"order": "{self.profile.order}"')
                if self.profile.narrow:
                    file.write(f', "narrow": {json.dumps(asdict(self.profile.narrow))}')
                _write_list(file, "tensors", TensorProfile, self.profile.tensors)
                _write_list(file, "layers", LayerProfile, self.profile.layers)
                file.write("}")
            file.write("\n}\n")

    def write_junit(self, path: str | os.PathLike[str]) -> None:
        from trueport.report.junit import write_junit

        with replacing(Path(path)) as file:
            write_junit(self, self.summary, file)

    def write_html(self, path: str | os.PathLike[str]) -> None:
        from trueport.report.html.page import write_html

        with replacing(Path(path)) as file:
            write_html(self, self.summary, self.exit_status, file)

    @classmethod
    def read_json(cls, path: str | os.PathLike[str]) -> "Report":
        """Open a report that this release or an earlier one wrote."""
        try:
            document = json.loads(read_within(Path(path), MAX_BYTES, "a report"))
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise InputError(f"not a trueport report of format {FORMAT}")
            report: Report = _adapter(cls).validate_python(document)
            results = (one for each in report.results for one in (each, *(each.calls or ())))
            if any(not 0 <= at < len(report.findings) for one in results for at in one.findings):
                raise InputError("a result names a finding that the report lacks")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: {describe(error)}") from None
        return report


def _renumbered(result: CaseResult, moved: Mapping[int, int]) -> CaseResult:
    """For findings that have moved from one position to another."""
    calls = result.calls and tuple(_renumbered(each, moved) for each in result.calls)
    return replace(result, findings=tuple(moved[at] for at in result.findings), calls=calls)


def _write_list(file: TextIO, key: str, kind: type, members: Iterable[Any]) -> None:
    """One member to a line, so that a long run needs no second copy of them."""
    adapter = _adapter(kind)
    file.write(f',\n "{key}": [')
    for position, member in enumerate(members):
        line = json.dumps(adapter.dump_python(member, exclude_none=True))
        file.write(f"{',' if position else ''}\n  {line}")
    file.write("\n ]")


def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # late, so that `--help` is instant

    return TypeAdapter(kind)
