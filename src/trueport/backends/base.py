"""What a backend is. This one is any torch device: cpu, cuda, mps, npu, xpu and the rest."""

import random
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from trueport.tensors.host import Function


def seed_host(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@dataclass(frozen=True)
class Kernel:
    """What a backend is asked to run: `function` takes a list of tensors."""

    function: Function
    writes: frozenset[int]  # the positions of the tensors that it changes
    declares_them: bool  # whether a schema marks all of those as written


class Backend:
    """Runs a kernel as it is, on tensors of `device`. A subclass may translate it in `prepare`."""

    #: The probes that run unless others are asked for. None is all of them.
    probes: ClassVar[tuple[str, ...] | None] = None

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.empty(0, device=device).device

    def prepare(self, kernel: Kernel) -> Function:
        """Called once for a case, and its result many times.

        Either may raise NotImplementedError for an operator that the backend lacks.
        """
        return kernel.function

    def script_lines(self) -> list[str]:
        """Python that replaces the function `kernel` as `prepare` does, for a bug report."""
        return []

    def synchronize(self) -> None:
        """Wait for queued work, so that a fault is raised by the call that caused it."""
        if synchronize := getattr(torch.get_device_module(self.device), "synchronize", None):
            synchronize(*([self.device] if self.device.index else []))

    def seed(self, seed: int) -> None:
        seed_host(seed)
        if not self.is_host:
            torch.manual_seed(seed)

    @property
    def is_host(self) -> bool:
        return self.device.type == "cpu"

    @property
    def translates(self) -> bool:
        return type(self).prepare is not Backend.prepare
