"""Which addresses a Triton kernel may touch, where trueport has put guard bytes in the storage."""

from collections.abc import Mapping, Sequence

import torch

from trueport.backends.allocator import Allocation
from trueport.backends.triton.backend import Bounds
from trueport.tensors.placement import GUARD_SIZE, View


def bounds_of(operands: Sequence[torch.Tensor], allocations: Mapping[int, Allocation]) -> Bounds:
    """A view may reach all of the operand or allocation that it is taken from."""
    spans: dict[int, tuple[int, int]] = {}
    for operand in operands:
        home, (start, end) = operand.untyped_storage().data_ptr(), _span(operand)
        low, high = spans.get(home, (start, end))
        spans[home] = min(low, start), max(high, end)

    def bounds(tensor: torch.Tensor) -> tuple[int, int] | None:
        storage = tensor.untyped_storage()
        home, (start, end) = storage.data_ptr(), _span(tensor)
        span, allocation = spans.get(home), allocations.get(home)
        # Its address may have been freed and used again.
        if allocation and storage.nbytes() == allocation.size + GUARD_SIZE:
            span = home, home + allocation.size
        is_within = span and span[0] <= start and end <= span[1]  # or else it has been resized
        return span if is_within else None

    return bounds


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    view = View(int(tensor.storage_offset()), tensor.shape, tensor.stride())
    home = tensor.untyped_storage().data_ptr()
    return home + view.offset * tensor.itemsize, home + view.end * tensor.itemsize
