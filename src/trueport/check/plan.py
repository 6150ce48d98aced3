"""What the probes need to know of a case: two functions of the same tensors, and a contract."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Function = Callable[[Sequence[torch.Tensor]], Any]


@dataclass(frozen=True)
class Operand:
    """One tensor of a call. The members of a list share their `argument`."""

    name: str
    argument: str
    needs_gradient: bool = False
    is_destination: bool = False  # an `out=`, whose old contents must not matter
    is_workspace: bool = False  # a destination for one of the plan's workspaces


@dataclass(frozen=True)
class Geometry:
    """Where a real call had a tensor. Those with the same `storage` shared their memory."""

    strides: tuple[int, ...]
    offset: int = 0
    storage: int | None = None

    def span(self, shape: Sequence[int]) -> int:
        return 1 + sum(step * (size - 1) for step, size in zip(self.strides, shape, strict=True))

    def is_plain(self, shape: Sequence[int]) -> bool:
        dense = all(
            size == 1 or step == math.prod(shape[axis + 1 :])
            for axis, (size, step) in enumerate(zip(shape, self.strides, strict=True))
        )
        return 0 in shape or (dense and not self.offset and self.storage is None)

    def __str__(self) -> str:
        shared = "" if self.storage is None else " in shared memory"
        return f"at strides {list(self.strides)} and offset {self.offset}{shared}"


@dataclass(frozen=True)
class Contract:
    """What a schema declares, as positions among the operands."""

    writes: frozenset[int] = frozenset()
    aliases: frozenset[int] = frozenset()
    is_binding: bool = False  # if not, the kernel may also do whatever the reference does
    is_registered: bool = False  # the kernel is an operator, and not a plain function


@dataclass(frozen=True)
class Plan:
    subject: str
    operands: Sequence[Operand]
    draw: Callable[[int], list[torch.Tensor]]  # each number gives other data
    reference: Function
    kernel: Function
    contract: Contract = Contract()
    seed: int = 0
    outputs: frozenset[int] = frozenset()  # if any, these operands replace the results
    allows_tf32: bool = False
    result_names: Sequence[str] = ()
    workspaces: frozenset[int] = frozenset()  # results that only the backward pass understands
    is_gradient: bool = False
    excuses_unwritten: bool = True  # what the reference leaves unwritten, as `empty` does
    geometries: Sequence[Geometry | None] = ()
    is_drawn: bool = True  # if not, offsets, permutations and the like are valid only as given
    returns_wide: bool = (
        False  # the reference may leave its results in the dtype that it widened to
    )
    amend: Callable[[Sequence[torch.Tensor]], list[torch.Tensor]] | None = None  # to valid inputs
    answer: Callable[[Any, "Plan", Sequence[torch.Tensor]], None] | None = None  # fills an oracle
    # How any kernel is called, where a list of arguments says all, and what it may ask for by name.
    call: Sequence[tuple[str, Any]] | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
