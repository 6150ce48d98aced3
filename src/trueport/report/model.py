"""Findings and results as plain data."""

from dataclasses import dataclass, field
from typing import Literal

from trueport.report.pictures import ElementMap, ErrorMap, MemoryMap, Profile, SizeMap

Severity = Literal["error", "warning", "note"]
Status = Literal["passed", "failed", "skipped"]
Verdict = Literal["sound", "brittle", "wrong", "cheat", "unjudged"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause, however many cases show it. `where` and the values describe one of them."""

    code: str
    severity: Severity
    subject: str
    message: str
    cause: str | None = None  # tells apart findings with one code and subject
    accepted: str | None = None  # its severity before a baseline made it a note, and why
    why: str | None = None
    fix: str | None = None
    where: str | None = None
    line: int | None = None
    count: int = 1
    index: tuple[int, ...] | None = None
    expected: str | None = None
    actual: str | None = None
    pattern: str | None = None
    repeat: str | None = None
    saved: tuple[str, ...] | None = None  # files that show it
    measures: dict[str, float] | None = None  # the numbers behind the message, all finite
    probe: str | None = None  # the one that looks for such a fault
    elements: ElementMap | None = None
    memory: MemoryMap | None = None
    error_map: ErrorMap | None = None
    size_map: SizeMap | None = None


@dataclass(frozen=True, slots=True)
class CaseResult:
    """How one case ended. `findings` holds positions in `Report.findings`."""

    file: str
    id: int
    subject: str
    status: Status
    findings: tuple[int, ...] = ()
    seconds: tuple[float, float] | None = None  # of a call of the kernel, and of the reference
    dtype: str | None = None
    probes: tuple[str, ...] | None = None  # those that ran on it, and had something to judge
    calls: "tuple[CaseResult, ...] | None" = None  # that a sweep's result for an operator sums up

    # Of an answer that `judge` has seen. Its `file` is the problem.
    verdict: Verdict | None = None
    reason: str | None = None
    sizes: str | None = None  # at which the verdict was reached
    own_share: float | None = None  # of the reference's work, that is not left to PyTorch
    passes_own_check: bool | None = None  # that of the problem's benchmark


@dataclass(frozen=True, kw_only=True)
class Contents:
    """The data of a `Report`, which is all that its writers need."""

    findings: list[Finding] = field(default_factory=list)
    results: list[CaseResult] = field(default_factory=list)
    interrupted: bool = False
    probes: tuple[str, ...] | None = None  # all that there are, whether or not they ran
    profile: Profile | None = None
    stable_ids: bool = False  # a result's id names the same case in every run
    resumed: int = field(default=0, compare=False)  # cases that a journal has answered for
