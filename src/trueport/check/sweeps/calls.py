"""A call of one overload, with its tensors taken out of its arguments."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from trueport.check.operators.binding import Bound
from trueport.check.operators.matching import Slot, slots_in
from trueport.check.sweeps.samples import Sample, Source
from trueport.check.tensors import is_inexact, signature, snapshot
from trueport.torch_private import Overload, schema_of

_PLAIN = bool | int | float | complex | str | torch.dtype | torch.device | torch.layout | None
_SMALL_NUMBERS = range(-1, 3)  # dimensions and enumerations, mostly


class UnfitError(Exception):
    """An argument that guards cannot surround, or that cannot be sent to another process."""


@dataclass(frozen=True)
class KeptCall:
    """`values` holds the arguments by name, with a Slot for each of the `tensors`."""

    operator: Overload
    values: dict[str, Any]
    tensors: list[torch.Tensor]

    @classmethod
    def of(cls, operator: Overload, arguments: Mapping[str, Any]) -> "KeptCall":
        """With dense copies of the tensors, on the host."""
        tensors: list[torch.Tensor] = []
        return cls(
            operator, {key: _kept(each, tensors) for key, each in arguments.items()}, tensors
        )

    @classmethod
    def unpacked(cls, operator: Overload, sample: Sample) -> "KeptCall":
        return cls(operator, *pickle.loads(sample.payload))

    def bound(self, device: torch.device | None = None) -> Bound:
        """With `device` in place of every device that the call names."""
        values = {
            name: device if device and isinstance(value, torch.device) else value
            for name, value in self.values.items()
        }
        return Bound(self.operator, (), values, values, self.operator)

    def names(self) -> Iterator[tuple[str, str]]:
        """For each tensor, its own name and that of its argument."""
        for name, value in self.values.items():
            for member in range(len(slots_in(value))):
                yield (name if isinstance(value, Slot) else f"{name}[{member}]"), name

    def traits(self, result: Any) -> frozenset[str]:
        defaults = {each.name: each.default_value for each in schema_of(self.operator).arguments}
        given = {f"{name}={self._trait(each)}" for name, each in (defaults | self.values).items()}
        results = {f"{place}:{_axes(each)}" for place, each in enumerate(tensors_in(result)[:3])}
        has_tail = any(each.shape[-1] % 8 for each in self.tensors if each.dim() > 1)
        return frozenset({*given, *results, f"axes={self.axes}", f"tail={has_tail}"})

    @cached_property
    def axes(self) -> int:
        if any(not tensor.numel() for tensor in self.tensors):
            return 0
        return min(2, max(map(_axes, self.tensors), default=2))

    @property
    def has_integers(self) -> bool:
        """Those may be sizes or indices, with which a wrong guess sends a sound kernel astray."""
        members = (
            m for each in self.values.values() for m in (each if isinstance(each, list) else [each])
        )
        return any(type(each) is int for each in members) or not all(map(is_inexact, self.tensors))

    def sample(self, source: Source, traits: frozenset[str]) -> Sample:
        shown = [f"{name}={self._spelled(value)}" for name, value in self.values.items()]
        return Sample(
            self.operator.name(),
            source,
            pickle.dumps((self.values, self.tensors)),
            summary=", ".join(shown[:12] + ["..."] * (len(shown) > 12)),
            elements=sum(tensor.numel() for tensor in self.tensors),
            axes=self.axes,
            traits=traits,
            is_doubtful=source.kind == "schema" and self.has_integers,
        )

    def _trait(self, value: Any) -> str:
        if isinstance(value, Slot):
            tensor = self.tensors[value.index]
            return f"{tensor.dtype} {tensor.dim()} {_axes(tensor)}"
        if isinstance(value, list):
            return f"[{self._trait(value[0])}]" if value and isinstance(value[0], Slot) else "[]"
        is_any_number = isinstance(value, int | float | complex) and value not in _SMALL_NUMBERS
        return "number" if is_any_number else str(value)

    def _spelled(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join([*map(self._spelled, value[:4]), *['...'] * (len(value) > 4)])}]"
        if isinstance(value, Slot):
            return signature(self.tensors[value.index])
        return f"{value:g}" if isinstance(value, float) else str(value)


def _kept(value: Any, tensors: list[torch.Tensor]) -> Any:
    if isinstance(value, list | tuple):
        return [_kept(member, tensors) for member in value]
    if isinstance(value, torch.Generator):
        return None
    if isinstance(value, _PLAIN | torch.memory_format):
        return torch.device("cpu") if isinstance(value, torch.device) else value
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or not has_memory(value):
        raise UnfitError
    tensors.append(snapshot(value))
    return Slot(len(tensors) - 1)


def _axes(tensor: torch.Tensor) -> int:
    return min(3, sum(size > 1 for size in tensor.shape))


def tensors_in(result: Any) -> list[torch.Tensor]:
    members = result if isinstance(result, list | tuple) else [result]
    nested = (each if isinstance(each, list | tuple) else [each] for each in members)
    return [each for group in nested for each in group if isinstance(each, torch.Tensor)]


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether its elements are plain bytes at strides."""
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return False
    return not tensor.is_meta and bool(tensor.data_ptr() or not tensor.numel())
