"""Control over the memory that a kernel allocates for itself."""

import ctypes
import platform
import resource
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from trueport.tensors.host import view_of
from trueport.torch_private import after_allocation

# Parameters of glibc's mallopt
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_PERTURB = -1, -4, -6


@dataclass(frozen=True)
class Allocation:
    """A tensor as it was handed out. Guard bytes follow its `size` bytes."""

    size: int
    memory: torch.Tensor | None


@contextmanager
def poisoned(
    device: torch.device,
    fill: int,
    guard: int,
    guard_size: int,
    result_sizes: Sequence[int],
    keep: bool = False,
) -> Iterator[dict[int, Allocation]]:
    """Fill new memory with the byte `fill`, and put `guard` bytes after each new tensor.

    Yields the guarded allocations by address. What does not come from `torch.empty` and its
    relatives gets no guard, and is filled by way of the allocator beneath. With `keep`, even
    a temporary's memory stays alive to be looked at.
    """
    allocations: dict[int, Allocation] = {}

    def replace(tensor: torch.Tensor) -> torch.Tensor:
        plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        if not plain or tensor.device != device or not tensor.numel() or tensor.is_quantized:
            return tensor
        size = tensor.untyped_storage().nbytes()
        memory = _filled(size + guard_size, fill)
        memory[size:] = guard
        memory = memory.to(device)
        allocations[memory.data_ptr()] = Allocation(size, memory if keep else None)
        tensor.data = view_of(memory, tensor.dtype, 0, tensor.shape, tensor.stride())
        return tensor

    # A caching allocator hands out the blocks that were freed last.
    blocks = [_filled(size, fill).to(device) for size in result_sizes]
    del blocks
    with filled_by_malloc(fill), after_allocation(replace):
        yield allocations


@contextmanager
def filled_by_malloc(byte: int) -> Iterator[None]:
    _mallopt(_M_PERTURB, 0x100 | ~byte & 0xFF)  # malloc fills with the low byte's complement
    try:
        yield
    finally:
        _mallopt(_M_PERTURB, 0)


def _filled(size: int, byte: int) -> torch.Tensor:
    # On the host, since the device's own fill may be the kernel at fault.
    return torch.full((size,), byte, dtype=torch.uint8, device="cpu")


def keep_freed_memory() -> None:
    """Reuse large blocks. Faulting in new pages costs three times as much as filling them."""
    _mallopt(_M_MMAP_MAX, 0)
    _mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def limit_memory(size: int) -> None:
    """Make an allocation fail, and not the machine."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (size, hard))


def _mallopt(parameter: int, value: int) -> None:
    if glibc := _glibc():
        glibc.mallopt(parameter, value)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
