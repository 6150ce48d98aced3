"""What the probes need to know of a case: two functions of the same tensors, and a contract."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from trueport.tensors.host import Function
from trueport.tensors.layouts import Geometry


@dataclass(frozen=True)
class Operand:
    """One tensor of a call. The members of a list share their `argument`."""

    name: str
    argument: str
    needs_gradient: bool = False
    is_destination: bool = False  # an `out=`, whose old contents must not matter
    is_workspace: bool = False  # a destination for one of the plan's workspaces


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
