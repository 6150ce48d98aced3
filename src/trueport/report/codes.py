"""The one form of a finding's code. The manual's tables of codes are generated from it."""

from dataclasses import dataclass
from typing import Any

from trueport.report.model import Finding, Severity


@dataclass(frozen=True)
class Code:
    severity: Severity  # unless the finding gives another
    meaning: str | None = None  # for the manual; a variant has none
    why: str | None = None
    fix: str | None = None


class Codes(dict[str, Code]):
    """A key is a code, or `code/variant` for one with a severity or advice of its own."""

    def finding(self, kind: str, subject: str, message: str, **details: Any) -> Finding:
        """`details` are further fields of the finding."""
        code = self[kind]
        fields = {"severity": code.severity, "why": code.why, "fix": code.fix, **details}
        return Finding(code=kind.partition("/")[0], subject=subject, message=message, **fields)
