"""Tensors that are views of one storage, so that a write to one can change another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from typing_extensions import Self

from trueport.tensors.host import fill, snapshot, view_of
from trueport.tensors.layouts import Geometry


@dataclass(frozen=True)
class Sharing:
    """Where each of those tensors lies, by slot. Offsets count elements, so any dtype will do."""

    geometries: Mapping[int, Geometry] = field(default_factory=dict)

    @classmethod
    def around(cls, slots: Collection[int], geometries: Sequence[Geometry | None]) -> Self:
        """Of those among `slots` that share a storage, with the others in it."""
        shared = {at: each for at, each in enumerate(geometries) if each and each.is_shared}
        storages = {shared[slot].storage for slot in slots if slot in shared}
        return cls({slot: each for slot, each in shared.items() if each.storage in storages})

    @property
    def slots(self) -> frozenset[int]:
        return frozenset(self.geometries)

    def joined(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """With views of new memory in their places, as autograd can follow.

        Where two disagree about an element, the later one decides.
        """
        joined = list(tensors)
        for group in self._groups():
            first = min(each.offset for each in group.values())
            end = max(each.offset + each.span(tensors[slot].shape) for slot, each in group.items())
            memory = tensors[min(group)].new_zeros(end - first)
            for slot, each in group.items():
                where = tensors[slot].shape, each.strides, each.offset - first
                fill(memory.as_strided(*where), tensors[slot])
            for slot, each in group.items():
                where = tensors[slot].shape, each.strides, each.offset - first
                joined[slot] = memory.as_strided(*where)
        return joined

    def copies(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Of all the tensors. Each has a version of its own, which tells which one was written."""
        return [
            untracked(each) if slot in self.geometries else each.clone()
            for slot, each in enumerate(self.joined(tensors))
        ]

    def agreeing(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Dense, and equal wherever two elements are one place in memory."""
        joined = enumerate(self.joined(tensors))
        return [snapshot(each) if slot in self.geometries else each for slot, each in joined]

    def reach(self, slots: Collection[int], tensors: Sequence[torch.Tensor]) -> frozenset[int]:
        """`slots`, and the tensors that have an element in common with one of them."""
        reached = set(slots)
        for slot in self.slots & reached:
            marks = [
                torch.full(each.shape, at == slot) if at in self.geometries else each
                for at, each in enumerate(tensors)
            ]
            views = self.joined(marks)
            fill(views[slot], marks[slot])
            reached |= {at for at in self.geometries if views[at].any()}
        return frozenset(reached)

    def _groups(self) -> list[dict[int, Geometry]]:
        storages = dict.fromkeys(each.storage for each in self.geometries.values())
        return [
            {slot: each for slot, each in self.geometries.items() if each.storage == storage}
            for storage in storages
        ]


def untracked(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements, in a tensor that autograd does not connect with this one."""
    offset = int(tensor.storage_offset())
    return view_of(tensor, tensor.dtype, offset, tensor.shape, tensor.stride())
