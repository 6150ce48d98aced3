"""Where there is no reference, the kernel's own answer on dense tensors stands in for one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from trueport.backends.allocator import poisoned
from trueport.tensors.host import HOST, Function
from trueport.tensors.placement import GUARD_SIZE, POISONS, OnCopies


@dataclass(frozen=True)
class OwnReference:
    """Its memory is guarded, and is filled alike in every run: a stray access shows elsewhere."""

    function: Function
    device: torch.device

    def __call__(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if self.device != HOST:  # only the host is seeded for a reference
            torch.manual_seed(torch.initial_seed())
        return OnCopies(self._guarded, self.device)(tensors)

    def _guarded(self, tensors: Sequence[torch.Tensor]) -> object:
        with poisoned(self.device, POISONS[0], POISONS[0], GUARD_SIZE, ()):
            return self.function(tensors)
