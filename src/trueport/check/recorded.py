"""Putting tensors where a real call had them: at its strides and offsets, and in shared memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from trueport.backends.allocator import view_of
from trueport.check.maps import Offsets, Site, View
from trueport.check.placement import GUARD_SIZE, Damage, changed_bytes, changed_elements
from trueport.check.plan import Geometry
from trueport.check.tensors import filled_like, snapshot, words

_ALIGNMENT = 256  # bytes of an offset that can matter to a kernel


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
        site = self.site(0, changed_elements(host, self.guard, self.itemsize))
        return values, Damage(counts[0], counts[1], counts[2], bool(edge), site)

    def site(self, position: int, stray: Offsets | None) -> Site:
        origin = self.front // self.itemsize - self.skipped
        views = [View(origin + at.offset, each.shape, at.strides) for each, at in self.members]
        length = len(self.memory) // self.itemsize
        return Site(self.itemsize, length, [views.pop(position), *views], stray)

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
    def site(self) -> Site:
        _, damage = self.block.inspected
        return self.block.site(self.position, damage.site.stray if damage else None)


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
