"""What a search asks of a worker, and what it is told. Plain data, with no torch."""

from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from trueport.check.messages import Task
from trueport.check.search.space import Change, Space, Variation

LEARN = f"{__package__}.serving:learn"  # a Lesson
ATTEMPT = f"{__package__}.serving:attempt"  # an Attempt
RUN_SCRIPT = f"{__package__}.serving:run_script"  # a Script

CALL = "call number "  # the stage of a lesson, which a message about a crash or a hang ends with

Verdict = Literal["passed", "failed", "refused", "illegal"]


@dataclass(frozen=True)
class Start:
    task: Task  # of any source
    search: UUID  # by which a worker knows that it has the example already


@dataclass(frozen=True)
class Lesson:
    start: Start
    seconds: float  # that a call may take
    is_wanted: bool = True  # if not, the example is only named, and pins are only checked
    fatal_calls: tuple[int, ...] = ()  # those that have ended a process, by their numbers


@dataclass(frozen=True)
class Learned:
    space: Space
    is_own_reference: bool
    has_hidden_rules: bool  # it is its own reference, and takes indices or a forward pass's results
    facts: bytes  # pickled, and only for a worker to read


@dataclass(frozen=True)
class Attempt:
    start: Start
    facts: bytes
    variation: Variation | None  # None is the example itself, held to the usual standard
    seconds: float
    is_hasty: bool = False  # a fault is proven, so a gross error needs no further evidence
    earlier: tuple[Variation, ...] = ()  # the calls that a script is to make first


@dataclass(frozen=True)
class Built:
    """Sent before the first call, which the process may not survive."""

    summary: str
    implied: tuple[Change, ...] = ()  # by the sizes


@dataclass(frozen=True)
class Tried:
    verdict: Verdict
    reason: str = ""  # of a refusal
    is_suspicious: bool = False  # beyond the standard, but not by enough to convict


@dataclass(frozen=True)
class Script:
    text: str
    data: bytes = b""  # the file that it loads, which has its name and the suffix .pt
