"""How a tensor can lie in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

Shape = Sequence[int]
Strides = list[int]


@dataclass(frozen=True)
class Geometry:
    """Where a real call had a tensor. Those with the same `storage` shared their memory."""

    strides: tuple[int, ...]
    offset: int = 0
    storage: int | None = None

    @property
    def is_shared(self) -> bool:
        return self.storage is not None

    def span(self, shape: Sequence[int]) -> int:
        return 1 + sum(step * (size - 1) for step, size in zip(self.strides, shape, strict=True))

    def is_plain(self, shape: Sequence[int]) -> bool:
        dense = all(
            size == 1 or step == math.prod(shape[axis + 1 :])
            for axis, (size, step) in enumerate(zip(shape, self.strides, strict=True))
        )
        return 0 in shape or (dense and not self.offset and self.storage is None)

    def __str__(self) -> str:
        shared = "" if self.storage is None else " in shared memory"
        return f"at strides {list(self.strides)} and offset {self.offset}{shared}"


@dataclass(frozen=True)
class Layout:
    name: str
    strides: Callable[[Shape], Strides | None]  # None: the shape has no such layout
    shift: int = 0  # elements off the aligned address

    def changes(self, shape: Shape) -> bool:
        """Whether this layout puts any element of such a tensor in another place."""
        strides = self.strides(shape)
        if strides is None or 0 in shape:
            return False
        dense = dense_strides(shape)
        return bool(self.shift) or any(strides[axis] != dense[axis] for axis in _long(shape))


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """Strides with no gaps, for axes that lie in memory in this order."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides


def _long(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _swapped(shape: Shape, inner_axes: int) -> Strides | None:
    """Swap the two long axes that come before the last `inner_axes` long ones."""
    axes = _long(shape)[: len(_long(shape)) - inner_axes]
    if len(axes) < 2:
        return None
    order = list(range(len(shape)))
    order[axes[-2]], order[axes[-1]] = axes[-1], axes[-2]
    return dense_strides(shape, order)


def _padded_rows(shape: Shape) -> Strides | None:
    return dense_strides([*shape[:-1], shape[-1] + min(shape[-1], 16)]) if len(shape) > 1 else None


def _channels_last(shape: Shape) -> Strides | None:
    return dense_strides(shape, [0, *range(2, len(shape)), 1]) if len(shape) in (4, 5) else None


def _expanded(shape: Shape) -> Strides | None:
    first = _long(shape)[:1]
    return [0 if axis in first else stride for axis, stride in enumerate(dense_strides(shape))]


DENSE = Layout("dense", dense_strides)
EXPANDED = Layout("expanded", _expanded)
LAYOUTS = (
    Layout("offset by one element", dense_strides, shift=1),
    Layout("gapped between rows", _padded_rows),
    Layout(
        "gapped between elements", lambda shape: [2 * stride for stride in dense_strides(shape)]
    ),
    Layout("transposed", lambda shape: _swapped(shape, 0)),
    Layout("transposed in its outer axes", lambda shape: _swapped(shape, 1)),
    Layout("channels-last", _channels_last),
    EXPANDED,
)


def aligned(layout: Layout, alignment: int) -> Layout:
    """For a kernel that takes only addresses which are multiples of so many bytes."""
    if not layout.shift or alignment == 1:
        return layout
    return Layout(f"offset by {alignment} elements", layout.strides, alignment)


def geometries_of(tensors: Sequence[torch.Tensor]) -> list[Geometry]:
    homes = [(each.device, each.dtype, each.untyped_storage().data_ptr()) for each in tensors]
    return [
        Geometry(
            each.stride(),
            int(each.storage_offset()),
            homes.index(home) if homes.count(home) > 1 and each.numel() else None,
        )
        for each, home in zip(tensors, homes, strict=True)
    ]
