"""Putting tensors between guard bytes: in a given layout, or as a real call had them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from trueport.tensors.host import (
    Function,
    filled_like,
    flatten,
    is_filled,
    position_among,
    same_bytes,
    snapshot,
    view_of,
    words,
)
from trueport.tensors.layouts import DENSE, Geometry, Layout, dense_strides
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
        reach = sum(step * (size - 1) for step, size in zip(self.strides, self.shape, strict=True))
        return self.offset + (reach + 1) * all(self.shape)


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
        self.strides = layout.strides(self.shape) or dense_strides(self.shape)
        # Only the host can have bytes in front of a storage.
        front = 0 if hide_offset and device.type != "cpu" else GUARD_SIZE
        self.start = front + layout.shift * values.itemsize
        span = Geometry(tuple(self.strides)).span(self.shape)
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
    def footprint(self) -> Footprint:
        size = self.dtype.itemsize
        view = View(self.start // size, self.shape, self.strides)
        return Footprint(size, len(self.memory) // size, [view])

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
        footprint = replace(self.footprint, stray=np.concatenate(stray))
        return Damage(
            count(host[: self.start]), between, count(host[self.end :]), at_edge, footprint
        )


def changed_bytes(memory: torch.Tensor, guard: int, itemsize: int) -> int:
    """Counted in whole elements, since some bytes of a stray value may equal the guard."""
    return int((memory.view(-1, math.gcd(itemsize, len(memory))) != guard).any(1).sum()) * itemsize


def changed_elements(memory: torch.Tensor, guard: int, itemsize: int) -> Offsets:
    """Their offsets from the start of the storage that `memory` is a part of."""
    changed = (memory.view(-1, itemsize) != guard).any(1)
    return np.flatnonzero(changed.numpy()) + int(memory.storage_offset()) // itemsize


class Unguarded:
    """A tensor that the operator resizes or restrides, so that it has no fixed bounds."""

    footprint = None

    def __init__(self, values: torch.Tensor, device: torch.device) -> None:
        self.tensor = values.to(device, copy=True)

    def inspect(self) -> tuple[torch.Tensor, None]:
        return snapshot(self.tensor), None


class Block:
    """One buffer of guard bytes, with the tensors that shared one storage."""

    def __init__(
        self, members: Sequence[tuple[torch.Tensor, Geometry]], device: torch.device, guard: int
    ) -> None:
        self.members, self.guard = members, guard
        self.itemsize = members[0][0].itemsize
        first = min(geometry.offset for _, geometry in members)
        self.skipped = first - first % (_ALIGNMENT // self.itemsize)
        # Only the host can have bytes in front of a storage.
        self.front = GUARD_SIZE if device.type == "cpu" else 0
        self.start = self.front + (first - self.skipped) * self.itemsize
        last = max(each.offset + each.span(values.shape) for values, each in members)
        self.end = self.front + (last - self.skipped) * self.itemsize
        dense = max(values.nbytes for values, _ in members)  # as far as ignoring strides reaches
        size = max(self.end, self.start + dense) + GUARD_SIZE
        host = torch.full((size,), guard, dtype=torch.uint8)
        for position, (values, _) in enumerate(members):
            self._write(host, position, values)
        self.memory = host.to(device)

    def tensor(self, position: int) -> torch.Tensor:
        values, geometry = self.members[position]
        visible = self.memory
        if self.front:
            storage = self.memory.untyped_storage()[self.front :]
            visible = torch.empty(0, dtype=torch.uint8).set_(storage)
        offset = geometry.offset - self.skipped
        return view_of(visible, values.dtype, offset, values.shape, geometry.strides)

    @cached_property
    def inspected(self) -> tuple[list[torch.Tensor], Damage | None]:
        host, positions = self.memory.to("cpu", copy=True), range(len(self.members))
        values = [snapshot(self._view(host, position)) for position in positions]
        for position, each in enumerate(values):
            self._write(host, position, filled_like(each.new_empty(()), self.guard).expand_as(each))
        parts = host[: self.start], host[self.start : self.end], host[self.end :], host[-1024:]
        *counts, edge = (changed_bytes(part, self.guard, self.itemsize) for part in parts)
        if not any(counts):
            return values, None
        footprint = self.footprint(0, changed_elements(host, self.guard, self.itemsize))
        return values, Damage(counts[0], counts[1], counts[2], bool(edge), footprint)

    def footprint(self, position: int, stray: Offsets | None) -> Footprint:
        origin = self.front // self.itemsize - self.skipped
        views = [View(origin + at.offset, each.shape, at.strides) for each, at in self.members]
        length = len(self.memory) // self.itemsize
        return Footprint(self.itemsize, length, [views.pop(position), *views], stray)

    def _view(self, host: torch.Tensor, position: int) -> torch.Tensor:
        values, geometry = self.members[position]
        offset = self.front // self.itemsize + geometry.offset - self.skipped
        return host.view(values.dtype).as_strided(values.shape, geometry.strides, offset)

    def _write(self, host: torch.Tensor, position: int, values: torch.Tensor) -> None:
        once = tuple(slice(None if stride else 1) for stride in self.members[position][1].strides)
        words(self._view(host, position)[once]).copy_(words(values[once]))


@dataclass
class Member:
    block: Block
    position: int
    tensor: torch.Tensor

    def inspect(self) -> tuple[torch.Tensor, Damage | None]:
        values, damage = self.block.inspected
        return values[self.position], None if self.position else damage

    @property
    def footprint(self) -> Footprint:
        _, damage = self.block.inspected
        return self.block.footprint(self.position, damage.footprint.stray if damage else None)


def place_as_recorded(
    inputs: Sequence[torch.Tensor],
    geometries: Sequence[Geometry | None],
    device: torch.device,
    guard: int,
) -> dict[int, Member]:
    """By slot, for the tensors that have a geometry."""
    groups: dict[object, dict[int, tuple[torch.Tensor, Geometry]]] = defaultdict(dict)
    for slot, (values, geometry) in enumerate(zip(inputs, geometries, strict=False)):
        if geometry and values.numel():
            home = slot if geometry.storage is None else (geometry.storage, values.dtype)
            groups[home][slot] = values, geometry
    members: dict[int, Member] = {}
    for group in groups.values():
        block = Block(list(group.values()), device, guard)
        members |= {slot: Member(block, at, block.tensor(at)) for at, slot in enumerate(group)}
    return members


def consistent(
    inputs: Sequence[torch.Tensor], geometries: Sequence[Geometry | None]
) -> list[torch.Tensor]:
    """Drawn data, made to agree wherever two elements are one place in memory."""
    members = place_as_recorded(inputs, geometries, torch.device("cpu"), 0)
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

    def __call__(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with outside_modes():  # or placing would pass for the operator's own work
            copies = [Placed(each, self.device, DENSE, POISONS[0], True).tensor for each in tensors]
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
