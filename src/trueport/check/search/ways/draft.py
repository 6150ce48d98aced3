"""An input while it is being varied. A tensor keeps its slot, even if no argument is left to it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from trueport.check.problem import Problem
from trueport.check.search.legal.example import BOUND, Example, IllegalError
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.integers import Role
from trueport.check.search.space import EVERY, REDRAWN, Change, Variation
from trueport.tensors.host import generator
from trueport.tensors.layouts import Layout


class Draft:
    def __init__(self, example: Example, facts: Facts, variation: Variation) -> None:
        self.example, self.facts, self.variation = example, facts, variation
        self.lengths = facts.lengths(variation.sizes)
        is_fresh = REDRAWN in variation.changes
        self.arguments = facts.draw(example, self.lengths, variation.seed, is_fresh)
        self.layouts: dict[int, Layout] = {}
        self.precision = example.problem.precision
        self.wrap: Callable[[Problem], Problem] = lambda problem: problem
        self.added: dict[str, int] = {}  # the slots of tensors that the example does not pass

    @property
    def tensors(self) -> list[torch.Tensor]:
        return list(self.arguments.tensors)

    def random(self, change: Change) -> np.random.Generator:
        return generator(self.variation.seed, *f"{change.kind} {change.target}".encode())

    def slot(self, change: Change) -> int:
        return self.example.slots[change.target]

    def slots(self, change: Change, every: list[int]) -> list[int]:
        return every if change.target == EVERY else [self.slot(change)]

    def bound(self, slot: int) -> int:
        role = self.facts.contents[slot]
        assert isinstance(role, Role)
        return self.lengths.get((slot, BOUND), role.bound)

    def put(self, slot: int, tensor: torch.Tensor) -> None:
        self.arguments = self.example.with_tensors({slot: tensor.contiguous()}, self.arguments)

    def give(self, parameter: str, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self.added[parameter] = len(self.tensors)
            self.arguments = self.example.with_another(self.arguments, parameter, value)
        else:
            self.arguments = self.example.with_values(self.arguments, {parameter: value})

    def crowded(self) -> list[int]:
        """The integers that these sizes leave no room to differ, as they do in the example."""
        return [
            slot
            for slot, role in self.facts.contents.items()
            if isinstance(role, Role)
            and role.is_crowded(self.tensors[slot].shape, self.bound(slot))
        ]

    def _replace_filler(self) -> None:
        """Other lengths may reach the end of a table, where the example has no valid index."""
        roles = {at: each for at, each in self.facts.contents.items() if isinstance(each, Role)}
        lengths = [at for at, each in roles.items() if each.kind != "indices"]
        if any(self.tensors[at].tolist() != self.example.tensors[at].tolist() for at in lengths):
            for slot in (at for at, each in roles.items() if each.has_filler):
                table = self.tensors[slot]
                self.put(slot, table.where((table >= 0) & (table < self.bound(slot)), 0))

    def problem(self) -> Problem:
        """Raises IllegalError, and what `with_arguments` does."""
        example, usual = self.example, self.example.problem
        if self.facts.overwritten.intersection(self.crowded()):
            raise IllegalError("two writes go to one place")
        self._replace_filler()
        arguments = self.facts.with_longest(example, self.arguments, self.lengths)
        problem = usual.with_arguments(arguments)
        return self.wrap(replace(problem, precision=self.precision))


def require(condition: object) -> None:
    if not condition:
        raise IllegalError("the change does not fit these sizes")


def named(name: str) -> str:
    return "every floating argument" if name == EVERY else f"`{name}`"
