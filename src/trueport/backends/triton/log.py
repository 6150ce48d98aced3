"""What was seen of Triton's launches. Plain data, with no Triton."""

from dataclasses import dataclass, field
from typing import Literal

import torch

FaultKind = Literal[
    "out-of-bounds-read", "out-of-bounds-write", "race", "does-not-compile", "offset-overflow"
]


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str  # one sentence, which names the kernel, the argument, and the file and line


class FaultError(Exception):
    """Ends a launch that cannot go on. Its fault is in the log too, in case this is caught."""


class CannotEmulateError(NotImplementedError):
    """A kernel that a GPU would run, and the emulator cannot."""


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int, int]
    tensors: tuple[torch.Tensor, ...]  # all that it was given
    read: tuple[torch.Tensor, ...] = ()  # those that some lane has loaded from
    written: tuple[torch.Tensor, ...] = ()
    longest_block: int = 1  # the longest side of any block in its code
    undefined: tuple[str, ...] = ()  # where loads with no `other` had masked lanes
    configuration: str = ""  # of the autotuner, as in "BLOCK=64, num_warps=4"
    configurations: int = 1  # that the autotuner could have chosen


@dataclass
class Log:
    faults: list[Fault] = field(default_factory=list)  # each kind once for each line
    obstacles: list[str] = field(default_factory=list)  # each CannotEmulateError's message
    configurations: int = 1  # the most that any launch had
