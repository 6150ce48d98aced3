"""What an answer's process is asked, and what it replies. No expected value is among it.

Tensors travel pickled beforehand, or `multiprocessing` would put them in shared memory.
"""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from trueport.backends.triton.log import Fault
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.submission import Submission

CALL = f"{__package__}.answer.process:call"
BUILD = f"{__package__}.answer.process:build"
REHEARSE = f"{__package__}.answer.process:rehearse"
EMULATION = "the kernel's emulation"  # a stage that is slower here than on a GPU


@dataclass(frozen=True)
class Manner:
    """How one call is made."""

    configuration: int = 0  # of each autotuner
    is_tuning: bool = False  # each autotuned kernel runs more than once, as in its first call
    is_mirrored: bool = False  # programs run backwards, and unwritten memory holds another poison
    reuses_tensors: bool = False  # the values go into the tensors of the call before
    repeats: int = 0  # calls that come first, as in a timing loop, whose launches are only counted
    is_twice: bool = False  # two calls in a row, whose results are only compared with each other
    is_timed: bool = False
    target: str | None = None  # that each launch is compiled for, before it is emulated


@dataclass(frozen=True, kw_only=True)
class Request:
    submission: Submission
    folder: Path  # for its files
    sizes: Sizes
    seed: int
    constructor_arguments: bytes
    inputs: bytes
    redrawn: frozenset[str] = frozenset()  # weights, by their digests
    is_stateful: bool = False  # the reference is, so each call gets a new model
    outputs: tuple[tuple[torch.Size, torch.dtype], ...] = ()
    manner: Manner = field(default_factory=Manner)


@dataclass(frozen=True)
class Weights:
    """The digests of a module's floating tensors."""

    parameters: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()  # buffers and plain attributes


@dataclass(frozen=True)
class Provenance:
    """Where a call's outputs came from."""

    has_kernel: bool = False  # one of the answer's own feeds an output
    has_inputs: bool = False  # this call's feed an output
    is_for_show: bool = False  # such kernels only copy, or repeat what PyTorch had computed
    operators: tuple[str, ...] = ()  # PyTorch's that feed an output, the costliest first
    work: int = 0  # of those


@dataclass(kw_only=True)
class Reply:
    outputs: bytes | None = None
    error: str = ""  # that the answer raised
    obstacle: str = ""  # why it cannot run here
    tampering: str = ""
    idle_call: int | None = None  # the number of a repeat that left out launches
    faults: list[Fault] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    overwritten: bytes | None = None  # the arguments as it left them, if it changed any
    spoils_last_result: bool = False
    repeats_itself: bool = False  # when it is called twice
    weights: Weights = field(default_factory=Weights)
    launches: int = 0
    programs: int = 0  # in all of them
    undefined: str = ""  # the place of a load whose masked lanes have no value
    configuration: str = ""  # of the autotuner that had the most
    configurations: int = 1
    longest_block: int = 1
    seconds: float = 0.0
