"""A call's arguments, with its tensors taken out and a slot in the place of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Named = tuple[str, Any]  # the name is empty for a positional argument


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor, by its position among the call's tensors."""

    index: int


def slots_in(value: Any) -> list[int]:
    members = value if isinstance(value, list | tuple) else [value]
    return [member.index for member in members if isinstance(member, Slot)]


def filled(value: Any, tensors: Sequence[torch.Tensor]) -> Any:
    return map_leaves(value, lambda leaf: tensors[leaf.index] if isinstance(leaf, Slot) else leaf)


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Through plain lists, tuples and dicts. Any other object is a leaf."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(member, function) for member in value)
    if type(value) is dict:
        return {key: map_leaves(member, function) for key, member in value.items()}
    return function(value)
