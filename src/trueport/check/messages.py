"""What the main process and a worker say to each other. Plain data, with no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trueport.cases.model import Case
from trueport.check.codes import CODES, kind_of
from trueport.check.sweeps.samples import Attempt, Listing, Sample, Source
from trueport.report.model import Severity
from trueport.report.pictures import ElementMap, MemoryMap


@dataclass(frozen=True)
class Task:
    file: Path
    case: Case | Sample | Source
    position: int = 0  # among all the cases of the run
    dry: bool = False  # only see that the case can be understood
    first_draw: int = 0  # which of the case's data sets comes first
    script_for: str | None = None  # the code of a finding that is to be written down


@dataclass(frozen=True)
class Observation:
    """One case's part in a finding. Those with the same `key` have one cause."""

    code: str
    severity: Severity
    message: str
    cause: str = ""  # tells apart two findings with one code
    index: tuple[int, ...] | None = None
    expected: str | None = None
    actual: str | None = None
    pattern: str | None = None
    after: tuple[int, ...] = ()  # the cases that must run before, in the same process
    elements: ElementMap | None = None
    memory: MemoryMap | None = None

    @classmethod
    def of(cls, code: str, message: str, cause: str = "") -> Self:
        return cls(code, CODES[kind_of(code, cause)].severity, message, cause)

    @property
    def key(self) -> tuple[str, Severity, str]:
        return self.code, self.severity, self.cause


@dataclass(frozen=True)
class Subject:
    name: str


@dataclass(frozen=True)
class Stage:
    """What the worker is about to do, in case it does not come back."""

    doing: str
    is_timed: bool = True  # trueport's own work on a large case may take longer than a kernel


@dataclass(frozen=True)
class Timing:
    """The seconds of one call."""

    kernel: float
    reference: float

    @property
    def ratio(self) -> float:
        return self.reference / max(self.kernel, 1e-9)


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Code:
    digests: dict[str, str]  # by the words that name each part


@dataclass(frozen=True)
class Refusal:
    """The input cannot be used, so the run ends."""

    message: str


@dataclass(frozen=True)
class Done:
    skipped: bool = False
    tainted: bool = False  # the process may be damaged, and must not run another case
    probes: tuple[str, ...] = ()  # those that had something to judge


Yield = Listing | Attempt | Sample | Case | Timing | Script | Code  # besides findings
Message = Observation | Subject | Stage | Refusal | Done | Yield

OUTSIDE_THE_KERNEL = "outside"  # the cause of a crash or a hang between the kernel's calls
SECOND_DRAW = "second draw"  # the cause of a wrong second call that may lie in its data alone
