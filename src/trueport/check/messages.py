"""What the main process and a worker say to each other. Plain data, with no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from typing_extensions import Self

from trueport.check.codes import severity_of
from trueport.report.model import Severity, Verdict
from trueport.report.pictures import ElementMap, ErrorMap, MemoryMap, SizeMap

OUTSIDE_THE_KERNEL = "outside"  # the cause of a crash or a hang between the kernel's calls
SECOND_DRAW = "second draw"  # the cause of a wrong second call that may lie in its data alone

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Task:
    """A worker hands `item` to the function that `source` names, one of those in `sources`."""

    source: str
    item: Any = None

    # What a report says of it
    file: Path = Path()
    id: int = 0
    position: int = 0  # among all the tasks of the run
    name: str = ""  # its subject, unless the worker names another
    dtype: str | None = None
    elements: int = 0
    least_speed: tuple[float, float] = (0, 0)  # over the reference's: in the mean, and in each task

    dry: bool = False  # only see that it can be understood; a crash then ends the run
    first_draw: int = 0  # which of the problem's data sets comes first
    is_varied: bool = False  # a search will call its two functions on other arguments
    script_for: str | None = None  # the code of a finding that is to be written down


@dataclass(frozen=True)
class Observation:
    """One task's part in a finding. Those with the same `key` have one cause."""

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
    where: str | None = None  # the input that a search has found, in place of the task's own
    saved: tuple[str, ...] = ()  # files that show it
    error_map: ErrorMap | None = None
    size_map: SizeMap | None = None

    @classmethod
    def of(cls, code: str, message: str, cause: str = "") -> Self:
        return cls(code, severity_of(code, cause), message, cause)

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
    seconds: float = math.inf  # a limit below the settings' own
    patience: int = 1  # a factor on the settings' own


@dataclass(frozen=True)
class Timing:
    """The seconds of one call."""

    kernel: float
    reference: float

    @property
    def ratio(self) -> float:
        return self.reference / max(self.kernel, 1e-9)


@dataclass(frozen=True)
class Judgement:
    """What `judge` makes of one answer. The fields are those of its `CaseResult`."""

    verdict: Verdict
    observation: Observation  # whose message is the reason
    sizes: str | None = None
    own_share: float | None = None
    passes_own_check: bool | None = None
    weakness: str | None = None  # of the problem
    blames_problem: bool = False


@dataclass(frozen=True)
class Refusal:
    """The input cannot be used, so the run ends."""

    message: str


@dataclass(frozen=True)
class Collapse:
    """An exception outside the kernel's call, after which the worker cannot go on."""

    error: str


@dataclass(frozen=True)
class Loaded:
    """Files of code that the worker has loaded since it last said so."""

    files: frozenset[str]


@dataclass(frozen=True)
class Done:
    skipped: bool = False
    tainted: bool = False  # the process may be damaged, and must not run another case
    probes: tuple[str, ...] = ()  # those that had something to judge


# Takes the messages above, and anything else that a source wants to hand back.
Send = Callable[[object], None]


@dataclass
class Outcome:
    """What a worker's messages about one task add up to."""

    task: Task
    subject: str = ""
    observations: list[Observation] = field(default_factory=list)
    products: list[object] = field(default_factory=list)  # such as timings, samples and scripts
    skipped: bool = False
    probes: tuple[str, ...] = ()
    is_first: bool = True  # the worker's process has run no other task
    history: list[int] = field(default_factory=list)  # the ids of the tasks that it ran before
    earlier: "Outcome | None" = None  # the outcome that this one is to confirm
    loaded: frozenset[str] = frozenset()  # all the code that its worker has loaded so far
    is_resumed: bool = False  # it comes from a journal

    def add(self, message: object) -> None:
        match message:
            case Stage():
                pass
            case Subject(name):
                self.subject = name
            case Observation():
                self.observations.append(message)
            case Done(skipped, _, probes):
                self.skipped, self.probes = skipped, probes
            case _:
                self.products.append(message)

    def all_of(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.products if isinstance(each, kind)]

    @property
    def errors(self) -> list[Observation]:
        return [each for each in self.observations if each.severity == "error"]
