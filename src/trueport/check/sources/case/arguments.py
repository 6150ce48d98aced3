"""A case's arguments, with plain values drawn and tensors left for later."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from trueport.cases.draw import draw_plain, draw_tensor, tensor_of, torch_dtype
from trueport.cases.model import Argument, Case, Descriptor, Recorded
from trueport.errors import InputError
from trueport.tensors.arguments import Arguments, Named, Slot
from trueport.tensors.host import generator
from trueport.tensors.layouts import Geometry
from trueport.tensors.placement import consistent


class CaseArguments:
    def __init__(self, case: Case, seed: int) -> None:
        self.case = case
        self.keys = seed, case.id if case.default_seed is None else case.default_seed
        self.descriptors: list[Descriptor] = []  # by slot
        self._random = generator(*self.keys)
        self.call = [self._named(argument) for argument in case.arguments]
        self.constructor = [self._named(argument) for argument in case.constructor_arguments]

    @cached_property
    def seed(self) -> int:
        """For the generators that the kernel, the reference and plugins use."""
        return int(generator(*self.keys).integers(2**31))

    @property
    def allows_tf32(self) -> bool:
        return any(tensor.dtype == "hf32" for tensor in self.descriptors)

    def drawn(self, named: Sequence[Named]) -> Arguments:
        """`named` are these arguments in the form that a function takes."""
        marked = {slot for slot, tensor in enumerate(self.descriptors) if tensor.backward}
        return Arguments(
            named,
            self.draw(0),
            self.geometries,
            needs_gradient=(marked or range(len(self.descriptors))) if self.case.backward else (),
            redraw=self.draw,
            is_drawn=self.case.origin is None,
        )

    def draw(self, number: int) -> list[torch.Tensor]:
        """The tensors' data. Each `number` gives other data in the same shapes."""
        drawn = [self._tensor(slot, number) for slot in range(len(self.descriptors))]
        return consistent(drawn, self.geometries) if any(self.geometries) else drawn

    @cached_property
    def geometries(self) -> list[Geometry | None]:
        extras = [each.recorded or Recorded() for each in self.descriptors]
        return [
            None if each.strides is None else Geometry(each.strides, each.offset, each.storage)
            for each in extras
        ]

    def _tensor(self, slot: int, number: int) -> torch.Tensor:
        tensor = self.descriptors[slot]
        shape, dtype = tensor.shape or (), torch_dtype(tensor.dtype)
        values = tensor.recorded.values if tensor.recorded else None
        if values is not None and not (number and dtype.is_floating_point):
            return tensor_of(values, shape, dtype)
        return draw_tensor(shape, dtype, tensor.range_values, generator(*self.keys, number, slot))

    def _named(self, argument: Argument) -> Named:
        values = [self._value(member) for member in argument.members]
        if not argument.is_sequence:
            return argument.name, values[0]
        if (recorded := argument.members[0].recorded) and recorded.empty:
            return argument.name, []
        if values == [None]:  # the only way to write an absent list
            return argument.name, None
        return argument.name, tuple(values) if argument.is_tuple else values

    def _value(self, member: Descriptor) -> Any:
        if member.shape is not None:
            self.descriptors.append(member)
            return Slot(len(self.descriptors) - 1)
        try:
            return draw_plain(member, self._random)
        except ValueError as error:
            raise InputError(str(error)) from None
