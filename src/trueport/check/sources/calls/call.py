"""A call of an operator, apart from the program that made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trueport.check.binding import Bound
from trueport.tensors.arguments import Arguments, Slot, UnfitError
from trueport.tensors.host import HOST, is_inexact, signature
from trueport.tensors.layouts import Geometry
from trueport.torch_private import Overload, schema_of

_PLAIN = bool | int | float | complex | str | torch.dtype | torch.layout | torch.memory_format


@dataclass(frozen=True)
class OperatorCall:
    """`values` holds the arguments by name, with a Slot for each of the `tensors`."""

    operator: Overload
    values: dict[str, Any]
    tensors: list[torch.Tensor]  # dense copies, on the host
    geometries: Sequence[Geometry | None] = ()  # of the originals
    on_host: frozenset[int] = frozenset()  # as `Arguments` has it

    @classmethod
    def of(cls, operator: Overload, arguments: Mapping[str, Any]) -> "OperatorCall":
        """Raises UnfitError for an argument that cannot be copied."""
        portable = {name: _portable(each) for name, each in arguments.items()}
        taken = Arguments.of((), portable, keeps_sharing=False)  # a case describes each argument
        return cls(
            operator, dict(taken.named), list(taken.tensors), taken.geometries, taken.on_host
        )

    @classmethod
    def dispatched(
        cls, operator: Overload, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "OperatorCall":
        names = (each.name for each in schema_of(operator).arguments)
        return cls.of(operator, {**dict(zip(names, args, strict=False)), **kwargs})

    def bound(self) -> Bound:
        return Bound.by_name(self.operator, self.values)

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


def _portable(value: Any) -> Any:
    """The program's generator must not advance, and the device is the backend's to choose."""
    if isinstance(value, list | tuple):
        return list(map(_portable, value))
    if value is None or isinstance(value, torch.Generator):
        return None
    if isinstance(value, torch.device):
        return HOST
    if not isinstance(value, _PLAIN | torch.Tensor):
        raise UnfitError
    return value


def members_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for member in value for leaf in members_of(member)]
    return [value]


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in members_of(value) if isinstance(each, torch.Tensor)]
