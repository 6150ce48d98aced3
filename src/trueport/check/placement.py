"""Putting a tensor between guard bytes, in one of the layouts that real callers pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from trueport.backends.allocator import view_of
from trueport.check.maps import Offsets, Site, View
from trueport.check.tensors import filled_like, is_filled, snapshot, words

GUARD_SIZE = 32 << 10

Shape = Sequence[int]
Strides = list[int]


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
        dense = _dense(shape)
        return bool(self.shift) or any(strides[axis] != dense[axis] for axis in _long(shape))


def _dense(shape: Shape, order: Sequence[int] | None = None) -> Strides:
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
    return _dense(shape, order)


def _padded_rows(shape: Shape) -> Strides | None:
    return _dense([*shape[:-1], shape[-1] + min(shape[-1], 16)]) if len(shape) > 1 else None


def _channels_last(shape: Shape) -> Strides | None:
    return _dense(shape, [0, *range(2, len(shape)), 1]) if len(shape) in (4, 5) else None


def _expanded(shape: Shape) -> Strides | None:
    first = _long(shape)[:1]
    return [0 if axis in first else stride for axis, stride in enumerate(_dense(shape))]


DENSE = Layout("dense", _dense)
EXPANDED = Layout("expanded", _expanded)
LAYOUTS = (
    Layout("offset by one element", _dense, shift=1),
    Layout("gapped between rows", _padded_rows),
    Layout("gapped between elements", lambda shape: [2 * stride for stride in _dense(shape)]),
    Layout("transposed", lambda shape: _swapped(shape, 0)),
    Layout("transposed in its outer axes", lambda shape: _swapped(shape, 1)),
    Layout("channels-last", _channels_last),
    EXPANDED,
)


@dataclass(frozen=True)
class Damage:
    """Bytes written outside a tensor."""

    before: int
    between: int
    after: int
    reaches_edge: bool  # so the write may have gone on beyond the guard
    site: Site


class Placed:
    """A tensor on a device, in a buffer whose every other byte is `guard`."""

    def __init__(
        self,
        values: torch.Tensor,
        device: torch.device,
        layout: Layout,
        guard: int,
        hide_offset: bool = False,
    ) -> None:
        self.guard, self.shape, self.dtype = guard, values.shape, values.dtype
        self.strides = layout.strides(self.shape) or _dense(self.shape)
        # Only the host can have bytes in front of a storage.
        front = 0 if hide_offset and device.type != "cpu" else GUARD_SIZE
        self.start = front + layout.shift * values.itemsize
        span = 1 + sum(
            stride * (size - 1) for stride, size in zip(self.strides, self.shape, strict=True)
        )
        self.end = self.start + span * values.itemsize * bool(values.numel())
        self.has_gaps = self.end - self.start > values.nbytes
        # A kernel that ignores an expanded tensor's strides reads as far as a dense one reaches.
        host = torch.empty(
            max(self.end, self.start + values.nbytes) + GUARD_SIZE, dtype=torch.uint8
        )
        for outside in self._outside(host):
            outside.fill_(guard)
        self._write(host, values)
        self.memory = host.to(device)
        visible, offset = self.memory, self.start
        if hide_offset and front:
            storage = self.memory.untyped_storage()[front:]
            visible, offset = torch.empty(0, dtype=torch.uint8).set_(storage), offset - front
        self.tensor = view_of(
            visible, self.dtype, offset // values.itemsize, self.shape, self.strides
        )

    def inspect(self) -> tuple[torch.Tensor, Damage | None]:
        """The values where the caller put them, and any change to the bytes around them.

        A tensor with gaps can be inspected once only.
        """
        host = self.memory.cpu()
        values = self._view(host)
        if self.has_gaps or not values.is_contiguous():
            values = snapshot(values)
        if self.has_gaps:
            self._write(host, filled_like(values.new_empty(()), self.guard).expand(self.shape))
        if all(is_filled(outside, self.guard) for outside in self._outside(host)):
            return values, None
        return values, self._damage(host)

    @property
    def site(self) -> Site:
        size = self.dtype.itemsize
        view = View(self.start // size, self.shape, self.strides)
        return Site(size, len(self.memory) // size, [view])

    def _outside(self, host: torch.Tensor) -> list[torch.Tensor]:
        return [host] if self.has_gaps else [host[: self.start], host[self.end :]]

    def _view(self, host: torch.Tensor) -> torch.Tensor:
        offset = self.start // self.dtype.itemsize
        return host.view(self.dtype).as_strided(self.shape, self.strides, offset)

    def _write(self, host: torch.Tensor, values: torch.Tensor) -> None:
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        words(self._view(host)[once]).copy_(words(values[once]))

    def _damage(self, host: torch.Tensor) -> Damage:
        def count(part: torch.Tensor) -> int:
            return changed_bytes(part, self.guard, self.dtype.itemsize)

        between = count(host[self.start : self.end]) if self.has_gaps else 0
        edges = host[: min(self.start, 1024)], host[-1024:]
        at_edge = any(count(edge) for edge in edges)
        stray = [
            changed_elements(each, self.guard, self.dtype.itemsize) for each in self._outside(host)
        ]
        site = replace(self.site, stray=np.concatenate(stray))
        return Damage(count(host[: self.start]), between, count(host[self.end :]), at_edge, site)


def changed_bytes(memory: torch.Tensor, guard: int, itemsize: int) -> int:
    """Counted in whole elements, since some bytes of a stray value may equal the guard."""
    return int((memory.view(-1, math.gcd(itemsize, len(memory))) != guard).any(1).sum()) * itemsize


def changed_elements(memory: torch.Tensor, guard: int, itemsize: int) -> Offsets:
    """Their offsets from the start of the storage that `memory` is a part of."""
    changed = (memory.view(-1, itemsize) != guard).any(1)
    return np.flatnonzero(changed.numpy()) + int(memory.storage_offset()) // itemsize


class Unguarded:
    """A tensor that the operator resizes or restrides, so that it has no fixed bounds."""

    site = None

    def __init__(self, values: torch.Tensor, device: torch.device) -> None:
        self.tensor = values.to(device, copy=True)

    def inspect(self) -> tuple[torch.Tensor, None]:
        return snapshot(self.tensor), None
