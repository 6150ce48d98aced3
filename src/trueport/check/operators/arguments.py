"""A case's arguments, with plain values drawn and tensors left for later."""

from typing import Any

import torch

from trueport.cases.draw import draw_plain, draw_tensor, generator, torch_dtype
from trueport.cases.model import Argument, Case, Descriptor
from trueport.check.operators.matching import Named, Slot
from trueport.errors import InputError


class Arguments:
    def __init__(self, case: Case, seed: int) -> None:
        self.keys = seed, case.id if case.default_seed is None else case.default_seed
        self.tensors: list[Descriptor] = []  # by slot
        self._random = generator(*self.keys)
        self.call = [self._named(argument) for argument in case.arguments]
        self.constructor = [self._named(argument) for argument in case.constructor_arguments]

    def draw(self, number: int) -> list[torch.Tensor]:
        """The tensors' data. Each `number` gives other data in the same shapes."""
        return [
            draw_tensor(
                tensor.shape or (),
                torch_dtype(tensor.dtype),
                tensor.range_values,
                generator(*self.keys, number, slot),
            )
            for slot, tensor in enumerate(self.tensors)
        ]

    def _named(self, argument: Argument) -> Named:
        values = [self._value(member) for member in argument.members]
        if not argument.is_sequence:
            return argument.name, values[0]
        if values == [None]:  # the only way to write an absent list
            return argument.name, None
        return argument.name, tuple(values) if argument.is_tuple else values

    def _value(self, member: Descriptor) -> Any:
        if member.shape is not None:
            self.tensors.append(member)
            return Slot(len(self.tensors) - 1)
        try:
            return draw_plain(member, self._random)
        except ValueError as error:
            raise InputError(str(error)) from None
