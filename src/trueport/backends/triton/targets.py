"""The GPUs that kernels are compiled for, and a driver that stands in for one."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from trueport.backends.pretence.state import ACTIVE, GPU
from trueport.backends.triton import private
from trueport.errors import InputError


@dataclass(frozen=True)
class Target:
    capability: int
    shared_memory: int  # in bytes, for one program
    processors: int

    def __str__(self) -> str:
        return f"sm_{self.capability}"

    def limits(self) -> dict[str, int]:
        return {"shared memory": self.shared_memory, "tensor memory": 512, "threads": 1024}


_TARGETS = {
    str(each): each
    for each in (
        Target(80, 163 * 1024, 108),
        Target(86, 99 * 1024, 84),
        Target(89, 99 * 1024, 142),
        Target(90, 227 * 1024, 132),
        Target(100, 227 * 1024, 148),
        Target(120, 99 * 1024, 170),
    )
}
DEFAULT = _TARGETS["sm_90"]
GRID_LIMITS = 2**31 - 1, 65535, 65535


def check_target(name: str) -> Target:
    if name not in _TARGETS:
        raise InputError(f"unknown target {name!r}: choose one of {', '.join(_TARGETS)}")
    return _TARGETS[name]


def has_gpu() -> bool:
    """`torch.cuda` alone may be pretending, and its `is_available` would spoil a later fork."""
    has_device = any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg"))
    return has_device and torch.backends.cuda.is_built() and torch.cuda.device_count() > 0


class Driver:
    """Answers what code asks of `triton.runtime.driver.active` before it launches anything."""

    def __init__(self) -> None:
        self.target = DEFAULT
        self.utils = SimpleNamespace(get_device_properties=self._properties)

    def _properties(self, device: object = 0) -> dict[str, int]:
        return {
            "max_shared_mem": self.target.shared_memory,
            "max_num_regs": 65536,
            "multiprocessor_count": self.target.processors,
            "warpSize": 32,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }

    def get_current_target(self) -> Any:
        return private.gpu_target(self.target.capability)

    def get_device_capability(self, device: object = 0) -> tuple[int, int]:
        return divmod(self.target.capability, 10)

    def get_active_torch_device(self) -> torch.device:
        return GPU if ACTIVE else torch.device("cpu")  # as tensors say where they are

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = 0) -> int:
        return 0
