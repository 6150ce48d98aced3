"""Any torch device as a backend: cpu, cuda, mps, npu, xpu and the rest."""

import random
from dataclasses import dataclass

import numpy as np
import torch

from trueport.errors import InputError, describe


def seed_host(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@dataclass(frozen=True)
class Backend:
    device: torch.device

    @classmethod
    def open(cls, name: str) -> "Backend":
        try:
            probe = torch.empty(1, device=name)
            probe.cpu()
        except Exception as error:
            raise InputError(f"--backend {name}: cannot be used: {describe(error)}") from None
        # cuDNN rounds fp32 to tf32 unless told not to, and a case that says fp32 means it.
        torch.backends.cudnn.allow_tf32 = False
        return cls(probe.device)

    @property
    def is_host(self) -> bool:
        return self.device.type == "cpu"

    def seed(self, seed: int) -> None:
        seed_host(seed)
        if not self.is_host:
            torch.manual_seed(seed)

    def synchronize(self) -> None:
        """Wait for queued work, so that a fault is raised by the call that caused it."""
        if synchronize := getattr(torch.get_device_module(self.device), "synchronize", None):
            synchronize(*([self.device] if self.device.index else []))
