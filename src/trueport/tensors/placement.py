"""Putting tensors between guard bytes: in a given layout, or as a real call had them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from trueport.tensors.host import (
    HOST,
    Function,
    fill,
    filled_like,
    flatten,
    is_filled,
    position_among,
    same_bytes,
    snapshot,
    view_of,
    words,
)
from trueport.tensors.layouts import DENSE, Geometry, Layout, dense_strides, geometries_of
from trueport.torch_private import outside_modes

GUARD_SIZE = 32 << 10
# As floats of any width these are NaN, huge, moderately negative and small. No one value shows
# every stray access: a maximum drops NaN, and adding to a huge number changes nothing.
POISONS = (0xFF, 0x7B, 0xC3, 0x3C)

_ALIGNMENT = 256  # bytes of an offset that can matter to a kernel

Offsets = NDArray[np.int64]


class View(NamedTuple):
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]

    @property
    def end(self) -> int:
        return self.offset + Geometry(tuple(self.strides)).span(self.shape) * all(self.shape)

    @property
    def has_gaps(self) -> bool:
        """Or may have: overlapping elements count as gaps, but an expanded axis does not."""
        pairs = zip(self.strides, self.shape, strict=True)
        axes = sorted((step, size) for step, size in pairs if step and size > 1)
        packed = accumulate((size for _, size in axes), mul, initial=1)
        return any(step != dense for (step, _), dense in zip(axes, packed, strict=False))


@dataclass(frozen=True)
class Footprint:
    """Where a tensor lay in a call. Offsets count elements from the start of its buffer."""

    itemsize: int
    length: int  # of the buffer
    views: Sequence[View]  # the tensor, and then any others in the same buffer
    stray: Offsets | None = None  # what was written outside all of them


@dataclass(frozen=True)
class Damage:
    """Bytes written outside a tensor."""

    before: int
    between: int
    after: int
    reaches_edge: bool  # so the write may have gone on beyond the guard
    footprint: Footprint


class Buffer:
    """Guard bytes on a device, around and between the tensors that share one storage."""

    def __init__(
        self,
        members: Sequence[tuple[torch.Tensor, Geometry]],
        device: torch.device,
        guard: int,
        hide_offset: bool = True,
    ) -> None:
        """With `hide_offset`, the guard bytes in front are no part of the storage."""
        self._guard, self._dtype = guard, members[0][0].dtype
        self._stray: Offsets | None = None
        size, first = self._dtype.itemsize, min(geometry.offset for _, geometry in members)
        # Only the host can have bytes in front of a storage.
        front = 0 if hide_offset and device.type != "cpu" else GUARD_SIZE
        origin = front // size - (first - first % (_ALIGNMENT // size))
        self._views = [View(origin + at.offset, each.shape, at.strides) for each, at in members]
        self._start, self._end = (origin + first) * size, max(v.end for v in self._views) * size
        self._has_gaps = len(members) > 1 or self._views[0].has_gaps
        # A kernel that ignores an expanded tensor's strides reads as far as a dense one reaches.
        reach = self._start + max(values.nbytes for values, _ in members)
        host = torch.empty(max(self._end, reach) + GUARD_SIZE, dtype=torch.uint8)
        for outside in self._outside(host):
            outside.fill_(guard)
        for view, (values, _) in zip(self._views, members, strict=True):
            self._write(host, view, values)
        self._memory = visible = host.to(device)
        if hidden := front * hide_offset:
            visible = torch.empty(0, dtype=torch.uint8).set_(visible.untyped_storage()[hidden:])
        self.tensors = [
            view_of(visible, self._dtype, offset - hidden // size, shape, strides)
            for offset, shape, strides in self._views
        ]

    def inspect(self) -> tuple[list[torch.Tensor], Damage | None]:
        """The values where the caller put them, and any change to the bytes around them.

        A buffer with gaps can be inspected once only.
        """
        host = self._memory.cpu()
        values = [self._within(host, view) for view in self._views]
        values = [snapshot(e) if self._has_gaps or not e.is_contiguous() else e for e in values]
        for view in self._views if self._has_gaps else ():
            filler = filled_like(values[0].new_empty(()), self._guard)
            self._write(host, view, filler.expand(tuple(view.shape)))
        if all(is_filled(outside, self._guard) for outside in self._outside(host)):
            return values, None
        return values, self._damage(host)

    def footprint(self, position: int) -> Footprint:
        size, views = self._dtype.itemsize, list(self._views)
        return Footprint(
            size, len(self._memory) // size, [views.pop(position), *views], self._stray
        )

    def _outside(self, host: torch.Tensor) -> list[torch.Tensor]:
        return [host] if self._has_gaps else [host[: self._start], host[self._end :]]

    def _within(self, host: torch.Tensor, view: View) -> torch.Tensor:
        return host.view(self._dtype).as_strided(view.shape, view.strides, view.offset)

    def _write(self, host: torch.Tensor, view: View, values: torch.Tensor) -> None:
        fill(words(self._within(host, view)), words(values))

    def _damage(self, host: torch.Tensor) -> Damage:
        guard, size, start, end = self._guard, self._dtype.itemsize, self._start, self._end
        gaps = host[start:end] if self._has_gaps else host[:0]
        parts = host[:start], gaps, host[end:], host[: min(start, 1024)], host[-1024:]
        before, between, after, *edges = (changed_bytes(part, guard, size) for part in parts)
        self._stray = np.concatenate(
            [changed_elements(e, guard, size) for e in self._outside(host)]
        )
        return Damage(before, between, after, any(edges), self.footprint(0))


class Unguarded:
    """In place of a buffer, for a tensor that the operator resizes or restrides."""

    def __init__(self, values: torch.Tensor, device: torch.device) -> None:
        self.tensors = [values.to(device, copy=True)]

    def inspect(self) -> tuple[list[torch.Tensor], None]:
        return list(map(snapshot, self.tensors)), None

    def footprint(self, position: int) -> None:
        return None


class Placed(NamedTuple):
    buffer: Buffer | Unguarded
    position: int = 0

    @property
    def tensor(self) -> torch.Tensor:
        return self.buffer.tensors[self.position]

    @property
    def footprint(self) -> Footprint | None:
        return self.buffer.footprint(self.position)


def place_alone(
    values: torch.Tensor, device: torch.device, layout: Layout, guard: int, hide_offset: bool = True
) -> Placed:
    strides = layout.strides(values.shape) or dense_strides(values.shape)
    geometry = Geometry(tuple(strides), layout.shift)
    return Placed(Buffer([(values, geometry)], device, guard, hide_offset))


def place_as_recorded(
    inputs: Sequence[torch.Tensor],
    geometries: Sequence[Geometry | None],
    device: torch.device,
    guard: int,
) -> dict[int, Placed]:
    """By slot, for the tensors that have a geometry."""
    groups: dict[object, dict[int, tuple[torch.Tensor, Geometry]]] = defaultdict(dict)
    for slot, (values, geometry) in enumerate(zip(inputs, geometries, strict=False)):
        if geometry and values.numel():
            home = slot if geometry.storage is None else (geometry.storage, values.dtype)
            groups[home][slot] = values, geometry
    members: dict[int, Placed] = {}
    for group in groups.values():
        buffer = Buffer(list(group.values()), device, guard)
        members |= {slot: Placed(buffer, at) for at, slot in enumerate(group)}
    return members


def inspect_all(placed: Sequence[Placed]) -> list[tuple[torch.Tensor, Damage | None]]:
    """Damage to a shared buffer goes with its first tensor."""
    found = {buffer: buffer.inspect() for buffer in dict.fromkeys(each.buffer for each in placed)}
    return [(found[buffer][0][at], None if at else found[buffer][1]) for buffer, at in placed]


def changed_bytes(memory: torch.Tensor, guard: int, itemsize: int) -> int:
    """Counted in whole elements, since some bytes of a stray value may equal the guard."""
    return int((memory.view(-1, math.gcd(itemsize, len(memory))) != guard).any(1).sum()) * itemsize


def changed_elements(memory: torch.Tensor, guard: int, itemsize: int) -> Offsets:
    """Their offsets from the start of the storage that `memory` is a part of."""
    changed = (memory.view(-1, itemsize) != guard).any(1)
    return np.flatnonzero(changed.numpy()) + int(memory.storage_offset()) // itemsize


def consistent(
    inputs: Sequence[torch.Tensor], geometries: Sequence[Geometry | None]
) -> list[torch.Tensor]:
    """Drawn data, made to agree wherever two elements are one place in memory."""
    members = place_as_recorded(inputs, geometries, HOST, 0)
    return [
        snapshot(members[at].tensor) if at in members else each for at, each in enumerate(inputs)
    ]


@dataclass(frozen=True)
class OnCopies:
    """A reference that cannot be trusted, such as the kernel under test itself.

    It runs on a device, and between guards, so that an overrun does no harm before it is found.
    """

    function: Function
    device: torch.device
    on_host: frozenset[int] = frozenset()  # the slots that stay there

    def __call__(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with outside_modes():  # or placing would pass for the operator's own work
            geometries = [each if each.is_shared else None for each in geometries_of(tensors)]
            shared = place_as_recorded(tensors, geometries, self.device, POISONS[0])
            homes = [HOST if slot in self.on_host else self.device for slot in range(len(tensors))]
            copies = [
                (shared.get(slot) or place_alone(each, homes[slot], DENSE, POISONS[0])).tensor
                for slot, each in enumerate(tensors)
            ]
        results = flatten(self.function(copies))
        with outside_modes():
            for tensor, now in zip(tensors, map(snapshot, copies), strict=True):
                if not same_bytes(tensor, now):
                    tensor.resize_(now.shape).copy_(now)
        places = [position_among(result, copies) for result in results]
        return [
            snapshot(result) if place is None else tensors[place]
            for result, place in zip(results, places, strict=True)
        ]
