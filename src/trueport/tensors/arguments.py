"""A call's arguments, with its tensors taken out and a slot in the place of each."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from trueport.tensors.host import generator, has_memory, is_inexact, snapshot
from trueport.tensors.layouts import Geometry, geometries_of

Named = tuple[str, Any]  # the name is empty for a positional argument


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor, by its position among the call's tensors."""

    index: int


class UnfitError(TypeError):
    """An argument that guards cannot surround, or that cannot be written down."""


@dataclass(frozen=True)
class Arguments:
    """`tensors` are dense, on the host, and never written. A slot is a position among them."""

    named: Sequence[Named]
    tensors: Sequence[torch.Tensor]
    geometries: Sequence[Geometry | None] = ()  # where the real call had the tensors
    needs_gradient: Collection[int] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)  # for a kernel that asks by name
    redraw: Callable[[int], list[torch.Tensor]] | None = None  # other data in the same shapes
    is_drawn: bool = False  # if not, offsets, permutations and the like are valid only as given
    seed: int = 0
    is_training: bool | None = None  # the mode of a module; None leaves it as it is

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Self:
        """Copies the tensors. Anything else is passed on as it is."""
        originals: list[torch.Tensor] = []

        def slot_for(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            if type(leaf) not in (torch.Tensor, torch.nn.Parameter) or not has_memory(leaf):
                raise UnfitError("only plain strided tensors can be checked")
            originals.append(leaf)
            return Slot(len(originals) - 1)

        given = [*(("", value) for value in args), *(kwargs or {}).items()]
        named = [(name, map_leaves(value, slot_for)) for name, value in given]
        leaves = {slot for slot, each in enumerate(originals) if each.requires_grad}
        return cls(named, list(map(snapshot, originals)), geometries_of(originals), leaves)

    def draw(self, number: int) -> list[torch.Tensor]:
        """0 gives the tensors, and each other number other data that is as valid."""
        if not number:
            return list(self.tensors)
        if self.redraw:
            return self.redraw(number)
        # One factor below 1 keeps signs, order, bounds and symmetry.
        factor = generator(self.seed, number).uniform(0.5, 0.9)
        return [
            each * factor if is_inexact(each) and each.itemsize > 1 else each
            for each in self.tensors
        ]


def slots_in(value: Any) -> list[int]:
    members = value if isinstance(value, list | tuple) else [value]
    return [member.index for member in members if isinstance(member, Slot)]


def filled(value: Any, tensors: Sequence[torch.Tensor]) -> Any:
    return map_leaves(value, lambda leaf: tensors[leaf.index] if isinstance(leaf, Slot) else leaf)


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Through plain lists, tuples, named tuples and dicts. Any other object is a leaf."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(member, function) for member in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_leaves(member, function) for member in value)
    if type(value) is dict:
        return {key: map_leaves(member, function) for key, member in value.items()}
    return function(value)
