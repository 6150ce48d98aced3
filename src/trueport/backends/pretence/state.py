"""The pretences in force, and what has happened under them."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from trueport.tensors.host import HOST

GPU = torch.device("cuda", 0)


@dataclass(eq=False)
class Pretence:
    device: torch.device  # what "cuda" means
    obstacles: list[str] = field(default_factory=list)  # each refusal, even one that was caught
    unjoined: set[object] = field(default_factory=set)
    undo: ExitStack = field(default_factory=ExitStack)

    @property
    def has_unjoined_stream(self) -> bool:
        """Whether a side stream was made current, and has not been waited for since."""
        return bool(self.unjoined)


ACTIVE: list[Pretence] = []  # the innermost is last


def stand_in_device() -> torch.device:
    # A stand-in that was imported by name may be called when the pretence is over.
    return ACTIVE[-1].device if ACTIVE else HOST


def true_device(device: Any) -> Any:
    """What any spelling of a GPU means. Everything else stays as it is."""
    is_named = isinstance(device, str | torch.device) and str(device).startswith("cuda")
    return stand_in_device() if is_named or type(device) is int else device


def refuse(reason: str) -> NoReturn:
    for pretence in ACTIVE:
        pretence.obstacles.append(reason)
    raise NotImplementedError(reason)
