"""The call that a search starts from, and the questions that can be put to its two functions."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from trueport.backends.base import Backend
from trueport.check.binding import Bound, name_of, signature_of
from trueport.check.problem import THE_REFERENCE, Problem, on_device
from trueport.check.reference.answer import MisfitError
from trueport.check.reference.oracle import Oracle
from trueport.errors import tolerating
from trueport.tensors.arguments import Arguments, Slot, slots_in
from trueport.tensors.host import flatten, is_inexact, same_bytes, snapshot, widen
from trueport.tensors.layouts import DENSE
from trueport.tensors.placement import POISONS, place_alone
from trueport.tensors.sharing import Sharing
from trueport.torch_private import Overload, schema_of

# A number that an input may have another of: (slot, axis), (slot, BOUND) for the limit of an
# integer tensor's values, or (parameter, member) for a plain integer.
Place = tuple[int | str, int]
BOUND = ALONE = -1  # the second is the member of an integer that is in no list
_NEAR = 0.02  # as a share of the norm

_AXIS = re.compile(r"(^|_)(dim|axis|axes|dims)\d?$")


class IllegalError(Exception):
    """No caller may pass such an input, so it says nothing of the kernel."""


@dataclass(frozen=True)
class Parameter:
    default: Any = inspect.Parameter.empty
    annotation: str = ""


class Example:
    """`may_call` is asked before each call, and forbids one that has ended a process before."""

    def __init__(
        self, problem: Problem, backend: Backend, may_call: Callable[[], bool] = lambda: True
    ) -> None:
        self.problem, self.given, self.backend = problem, problem.given, backend
        self.tensors, self.may_call = list(self.given.tensors), may_call
        self.operands = problem.operands[: len(self.tensors)]
        self.slots = {each.name: slot for slot, each in enumerate(self.operands)}
        kernel, reference = (
            _parameters(callee, side)
            for callee, side in zip(
                problem.callees, (problem.kernel, problem.reference), strict=True
            )
        )
        order = list(kernel or reference)
        # The parameter of each of `given.named`
        self.names = [
            name or (order[at] if at < len(order) else f"argument {at}")
            for at, (name, _) in enumerate(self.given.named)
        ]
        self.parameters = {
            name: each
            for name, each in (kernel or reference).items()
            if name in self.names or name in reference or not reference
        }

    @cached_property
    def values(self) -> dict[str, Any]:
        """By parameter: what the example passes, and the defaults that it leaves."""
        given = {name: value for name, (_, value) in zip(self.names, self.given.named, strict=True)}
        empty = inspect.Parameter.empty
        left = {name: each.default for name, each in self.parameters.items() if name not in given}
        is_positional = len(given) > len(self.parameters.keys() & given.keys())
        return given | {k: v for k, v in left.items() if v is not empty and not is_positional}

    @property
    def callee_names(self) -> list[str]:
        """The same in every run, so without any address."""
        names = (
            f"{getattr(each, '__module__', '')}.{name_of(each)}" for each in self.problem.callees
        )
        return [re.sub(r" at 0x\w+", "", each) for each in names]

    @cached_property
    def answer(self) -> Oracle:
        return Oracle(self.problem, self.problem.arguments.tensors)

    @cached_property
    def has_odd_answer(self) -> bool:
        """With NaN or infinity in it."""
        return not is_finite(self.answer)

    @cached_property
    def least_output(self) -> float:
        """The mean size of an element, in the output where that is least."""
        outputs = filter(is_inexact, self.answer.outputs.values())
        return min((float(widen(each).abs().mean().nan_to_num(0)) for each in outputs), default=0)

    @cached_property
    def sharing(self) -> Sharing:
        """The views of one memory that is written."""
        written = self.answer.written | self.problem.contract.writes | self.problem.scratch
        return Sharing.around(written if self.given.keeps_sharing else (), self.given.geometries)

    @cached_property
    def is_own_reference(self) -> bool:
        """Then nothing checks its arguments for it, and what it takes proves little."""
        kernel, reference = self.problem.callees
        return kernel is THE_REFERENCE or kernel is reference or not self.problem.excuses_unwritten

    @property
    def has_hidden_rules(self) -> bool:
        """An operator seldom checks its indices, or what it is told of a forward pass."""
        has_indices = any(not is_inexact(each) and each.itemsize >= 4 for each in self.tensors)
        has_floats = any(map(is_inexact, self.tensors))
        is_backward = "backward" in self.problem.subject
        return self.is_own_reference and ((has_indices and has_floats) or is_backward)

    @cached_property
    def inputs(self) -> list[int]:
        """The slots that the call names and reads, and a module's weights."""
        written = self.answer.written
        return [
            slot
            for slot, each in enumerate(self.operands)
            if not (each.is_destination and slot in written)
        ]

    @cached_property
    def lengths(self) -> dict[Place, int]:
        """Of the arguments' axes, and the plain integers that may be lengths."""
        found: dict[Place, int] = {
            (slot, axis): size
            for slot, tensor in enumerate(self.tensors)
            for axis, size in enumerate(tensor.shape)
            if not self.operands[slot].is_weight
        }
        for name in (each for each in self.names if not is_axis(each)):
            value = self.values[name]
            members = enumerate(value) if isinstance(value, list | tuple) else [(ALONE, value)]
            found |= {(name, at): each for at, each in members if type(each) is int and each > 1}
        return found

    def label(self, place: Place) -> str:
        owner, at = place
        if isinstance(owner, str):
            return owner if at == ALONE else f"{owner}[{at}]"
        return f"{self.operands[owner].name}.shape[{at}]"

    def slots_of(self, name: str) -> list[int]:
        return slots_in(self.values.get(name))

    def with_values(self, arguments: Arguments, values: Mapping[str, Any]) -> Arguments:
        """With other values for some parameters. Those that the example leaves out go by name."""
        names = [*self.names, *(name for name, _ in arguments.named[len(self.names) :])]
        pairs = zip(names, arguments.named, strict=True)
        named = [(written, values.get(name, old)) for name, (written, old) in pairs]
        more = [(name, value) for name, value in values.items() if name not in names]
        return replace(arguments, named=named + more)

    def with_tensors(
        self, others: Mapping[int, torch.Tensor], of: Arguments | None = None
    ) -> Arguments:
        of = of or self.given
        return replace(of, tensors=[others.get(at, each) for at, each in enumerate(of.tensors)])

    def with_another(self, of: Arguments, parameter: str, tensor: torch.Tensor) -> Arguments:
        """With a tensor that the example does not pass. It takes the last slot."""
        more = replace(of, tensors=[*of.tensors, tensor])
        return self.with_values(more, {parameter: Slot(len(of.tensors))})

    def ask(self, arguments: Arguments) -> Oracle | None:
        """The reference's answer, if it takes the arguments as they are."""
        if self.may_call():
            # The fused attention checks few shapes, and writes out of bounds for the others.
            with tolerating("inputs that the reference refuses"), sdpa_kernel(SDPBackend.MATH):
                problem = self.problem.with_arguments(arguments)
                answer = Oracle(problem, problem.arguments.tensors)
                return answer if answer.reshaped <= self.answer.reshaped else None
        return None

    @cached_property
    def baseline(self) -> Oracle:
        """The answer to the example, as `ask` gives it."""
        return self.ask(self.given) or self.answer

    def run_kernel(
        self, arguments: Arguments, leaves: Collection[int] = ()
    ) -> list[torch.Tensor] | None:
        """Its results and then its arguments, or None if it raises. `leaves` require gradients."""
        if self.may_call():
            with tolerating("inputs that the kernel refuses", SystemExit):
                problem, device = self.problem.with_arguments(arguments), self.backend.device
                operands = [
                    place_alone(each, device, DENSE, POISONS[0]).tensor.requires_grad_(at in leaves)
                    for at, each in enumerate(problem.arguments.tensors)
                ]
                self.backend.seed(problem.seed)
                return [*flatten(on_device(problem.kernel, device)(operands)), *operands]
        return None

    def kernel_agrees(self, arguments: Arguments) -> bool | None:
        """Roughly, with the reference. None if either refuses the arguments."""
        answer, returned = self.ask(arguments), self.run_kernel(arguments)
        if answer is None or returned is None:
            return None
        count = len(returned) - len(answer.inputs)
        with suppress(MisfitError):
            outputs = answer.pair(returned[:count], returned[count:])
            return nearly_agree([*map(snapshot, outputs.values())], [*answer.outputs.values()])
        return False

    def is_read(self, slot: int) -> bool:
        """Whether the reference's answer depends on the tensor."""
        others = (
            self.ask(self.with_tensors({slot: each})) for each in disturbed(self.tensors[slot])
        )
        return not all(other and agree(other, self.baseline) for other in others)

    def is_read_by_kernel(self, slot: int) -> bool:
        usual = self.run_kernel(self.given) or []
        for tensor in disturbed(self.tensors[slot]):
            other = self.run_kernel(self.with_tensors({slot: tensor})) or []
            own = len(usual) - len(self.problem.operands) + slot
            if len(other) != len(usual) or not all(
                at == own or _close(snapshot(first), snapshot(second))
                for at, (first, second) in enumerate(zip(usual, other, strict=True))
            ):
                return True
        return False


def with_integers(example: Example, of: Arguments, lengths: Mapping[Place, int]) -> Arguments:
    """With other values for the plain integers that are lengths."""
    values: dict[str, Any] = {}
    for (name, member), length in lengths.items():
        if isinstance(name, str) and member == ALONE:
            values[name] = length
        elif isinstance(name, str):
            old = values.get(name, example.values[name])
            values[name] = type(old)([*old[:member], length, *old[member + 1 :]])
    return example.with_values(of, values)


def is_axis(parameter: str) -> bool:
    """Whether it names an axis, as `dim` does and `head_dim` does not."""
    return bool(_AXIS.search(parameter)) and not re.search("head|hid|rot|emb|model", parameter)


def agree(first: Oracle, second: Oracle) -> bool:
    return first.outputs.keys() == second.outputs.keys() and all(
        same_bytes(each, second.outputs[key]) for key, each in first.outputs.items()
    )


def is_finite(answer: Oracle | None) -> bool:
    outputs = filter(is_inexact, answer.outputs.values()) if answer else ()
    return answer is not None and all(widen(each).isfinite().all() for each in outputs)


def nearly_agree(
    first: Sequence[torch.Tensor], second: Sequence[torch.Tensor], share: float = _NEAR
) -> bool:
    """As flat lists of numbers, and up to rounding."""
    pairs = zip(first, second, strict=True)
    return len(first) == len(second) and all(_close(*pair, share) for pair in pairs)


def disturbed(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Other values, of which the first are likely to be legal."""
    if is_inexact(tensor):
        ramp = torch.linspace(0.9, 0.3, tensor.numel(), dtype=torch.float64).view(tensor.shape)
        yield (widen(tensor) * ramp).to(tensor.dtype)
        yield (widen(tensor) + 8 * ramp).to(tensor.dtype)
    else:
        yield torch.zeros_like(tensor)
        yield torch.ones_like(tensor)


def _close(first: torch.Tensor, second: torch.Tensor, share: float = _NEAR) -> bool:
    if first.numel() != second.numel():
        return False
    one, other = (widen(each).reshape(-1).nan_to_num(0, 0, 0) for each in (first, second))
    return bool((one - other).norm() <= share * is_inexact(first) * other.norm())


def _parameters(callee: Any, bound: Any) -> dict[str, Parameter]:
    """In their order. There are none for a function that does not show them."""
    overload = callee if isinstance(callee, Overload) else None
    if isinstance(bound, Bound) and bound.overload and not inspect.isfunction(bound.function):
        overload = bound.overload
    if overload:
        return {
            each.name: Parameter(
                each.default_value if each.has_default_value() else inspect.Parameter.empty,
                str(each.real_type),
            )
            for each in schema_of(overload).arguments
        }
    function = callee.forward if isinstance(callee, torch.nn.Module) else callee
    signature = signature_of(function) if callable(function) else None
    return {
        name: Parameter(each.default, "" if each.annotation is each.empty else str(each.annotation))
        for name, each in (signature.parameters if signature else {}).items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
