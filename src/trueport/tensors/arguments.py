"""A call's arguments, with its tensors taken out and a slot in the place of each."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from typing_extensions import Self

from trueport.tensors.host import generator, has_memory, is_inexact, position_among, snapshot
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
    weights: Mapping[str, int] = field(default_factory=dict)  # the slots of a module's, by name
    keeps_sharing: bool = False  # views of one storage stay so in every call, if one is written
    on_host: frozenset[int] = frozenset()  # those that the real call kept there, beside a device's

    @classmethod
    def of(
        cls,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        keeps_sharing: bool = True,
    ) -> Self:
        """Copies the tensors. Anything else is passed on as it is.

        With `keeps_sharing`, a tensor that is given twice has one slot.
        """
        originals: list[torch.Tensor] = []

        def slot_for(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            if not is_plain(leaf):
                raise UnfitError("only plain strided tensors can be checked")
            same = position_among(leaf, originals) if keeps_sharing else None
            if same is not None and _mean_the_same(leaf, originals[same]):
                return Slot(same)
            originals.append(leaf)
            return Slot(len(originals) - 1)

        given = [*(("", value) for value in args), *(kwargs or {}).items()]
        named = [(name, map_leaves(value, slot_for)) for name, value in given]
        leaves = {slot for slot, each in enumerate(originals) if each.requires_grad}
        tensors = list(map(snapshot, originals))
        on_host = frozenset(slot for slot, each in enumerate(originals) if each.is_cpu)
        return cls(
            named,
            tensors,
            geometries_of(originals),
            leaves,
            keeps_sharing=keeps_sharing,
            on_host=on_host if len(on_host) < len(originals) else frozenset(),
        )

    def draw(self, number: int) -> list[torch.Tensor]:
        """0 gives the tensors, and each other number other data that is as valid."""
        if not number:
            return list(self.tensors)
        if self.redraw:
            return self.redraw(number)
        # One factor below 1 keeps signs, order, bounds and symmetry.
        factor = generator(self.seed, number).uniform(0.5, 0.9)
        weights = set(self.weights.values())
        return [
            each * factor if is_inexact(each) and each.itemsize > 1 and at not in weights else each
            for at, each in enumerate(self.tensors)
        ]


def is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and has_memory(tensor)


def _mean_the_same(first: torch.Tensor, second: torch.Tensor) -> bool:
    """For two tensors with the same elements."""
    facts = [(each.requires_grad, each.is_conj(), each.is_neg()) for each in (first, second)]
    return facts[0] == facts[1]


def slots_in(value: Any) -> list[int]:
    members = value if isinstance(value, list | tuple) else [value]
    return [member.index for member in members if isinstance(member, Slot)]


def leaves_of(value: Any) -> list[Any]:
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    map_leaves(value, note)
    return leaves


def filled(value: Any, tensors: Sequence[torch.Tensor]) -> Any:
    return map_leaves(value, lambda leaf: tensors[leaf.index] if isinstance(leaf, Slot) else leaf)


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Through lists, dicts, their subclasses and tuples. Any other object is a leaf."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(member, function) for member in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_leaves(member, function) for member in value)
    if type(value) is dict:
        return {key: map_leaves(member, function) for key, member in value.items()}
    if isinstance(value, (dict, list)):  # the compiler cannot trace a union of these
        return _map_subclass(value, function)
    return function(value)


def _map_subclass(value: Any, function: Callable[[Any], Any]) -> Any:
    """Its constructor is unknown, so it is copied, and only if a member changes."""
    members = dict(value.items() if isinstance(value, dict) else enumerate(value))
    mapped = {key: map_leaves(member, function) for key, member in members.items()}
    if all(mapped[key] is member for key, member in members.items()):
        return value
    try:
        changed = copy.copy(value)
        for key, member in mapped.items():
            changed[key] = member
    except (TypeError, NotImplementedError):  # it is immutable
        return type(value)(mapped if isinstance(value, dict) else mapped.values())
    return changed
