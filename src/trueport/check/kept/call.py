"""A call, with its tensors taken out of its arguments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trueport.check.operators.binding import Bound
from trueport.tensors.arguments import Slot, slots_in
from trueport.tensors.host import is_inexact, signature, snapshot
from trueport.tensors.layouts import Geometry
from trueport.torch_private import Overload, schema_of

_PLAIN = bool | int | float | complex | str | torch.dtype | torch.layout | torch.memory_format


class UnfitError(Exception):
    """An argument that guards cannot surround, or that cannot be written down."""


@dataclass(frozen=True)
class KeptCall:
    """`values` holds the arguments by name, with a Slot for each of the `tensors`."""

    operator: Overload
    values: dict[str, Any]
    tensors: list[torch.Tensor]  # dense copies, on the host
    geometries: Sequence[Geometry] = ()  # of the originals

    @classmethod
    def of(cls, operator: Overload, arguments: Mapping[str, Any]) -> "KeptCall":
        originals: list[torch.Tensor] = []
        values = {name: with_slots(each, originals) for name, each in arguments.items()}
        return cls(operator, values, list(map(snapshot, originals)), geometries_of(originals))

    @classmethod
    def dispatched(
        cls, operator: Overload, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "KeptCall":
        names = (each.name for each in schema_of(operator).arguments)
        return cls.of(operator, {**dict(zip(names, args, strict=False)), **kwargs})

    def bound(self) -> Bound:
        return Bound(self.operator, (), self.values, self.values, self.operator)

    def names(self) -> Iterator[tuple[str, str]]:
        """For each tensor, its own name and that of its argument."""
        for name, value in self.values.items():
            for member in range(len(slots_in(value))):
                yield (name if isinstance(value, Slot) else f"{name}[{member}]"), name

    @property
    def elements(self) -> int:
        return sum(tensor.numel() for tensor in self.tensors)

    @property
    def has_integers(self) -> bool:
        """Those may be sizes or indices, with which a wrong guess sends a sound kernel astray."""
        numbers = any(type(each) is int for each in members_of(list(self.values.values())))
        return numbers or not all(map(is_inexact, self.tensors))

    @property
    def summary(self) -> str:
        shown = [f"{name}={self._spelled(value)}" for name, value in self.values.items()]
        return ", ".join(shown[:12] + ["..."] * (len(shown) > 12))

    def _spelled(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join([*map(self._spelled, value[:5]), *['...'] * (len(value) > 5)])}]"
        if isinstance(value, Slot):
            return signature(self.tensors[value.index])
        return f"{value:g}" if isinstance(value, float) else str(value)


def with_slots(value: Any, tensors: list[torch.Tensor]) -> Any:
    """An argument with its tensors moved to `tensors`. Its generator must not advance."""
    if isinstance(value, list | tuple):
        return [with_slots(member, tensors) for member in value]
    if value is None or isinstance(value, torch.Generator):
        return None
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, _PLAIN):
        return value
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or not has_memory(value):
        raise UnfitError
    tensors.append(value)
    return Slot(len(tensors) - 1)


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


def members_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for member in value for leaf in members_of(member)]
    return [value]


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in members_of(value) if isinstance(each, torch.Tensor)]


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether its elements are plain bytes at strides."""
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return False
    return not tensor.is_meta and bool(tensor.data_ptr() or not tensor.numel())
