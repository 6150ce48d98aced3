"""What the probes work on: two functions of the same tensors, and a contract."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform
from trueport.check.binding import (
    BindingError,
    Bound,
    bind,
    bind_kernel,
    declared_aliases,
    declared_writes,
    name_of,
)
from trueport.check.modules import Pairing
from trueport.check.own_reference import OwnReference
from trueport.errors import InputError
from trueport.tensors.arguments import Arguments, Named, Slot, leaves_of, slots_in
from trueport.tensors.host import HOST, Function, flatten, generator
from trueport.tensors.placement import OnCopies
from trueport.tensors.sharing import Sharing
from trueport.torch_private import Overload, is_composite, out_arguments

THE_REFERENCE = object()  # as a kernel: the reference itself, on the backend


@dataclass(frozen=True)
class Operand:
    """One tensor of a call. The members of a list share their `argument`."""

    name: str
    argument: str
    needs_gradient: bool = False
    is_destination: bool = False  # an `out=`, whose old contents must not matter
    is_workspace: bool = False  # a destination for one of the problem's workspaces
    is_weight: bool = False  # a parameter or a buffer of a module


@dataclass(frozen=True)
class Contract:
    """What a schema declares, as positions among the operands."""

    writes: frozenset[int] = frozenset()
    aliases: frozenset[int] = frozenset()
    is_binding: bool = False  # if not, the kernel may also do whatever the reference does
    is_registered: bool = False  # the kernel is an operator, and not a plain function


@dataclass(frozen=True)
class OfTensors:
    """A kernel or reference with no schema, which takes the list of tensors and knows the rest."""

    function: Function


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Made by `make_problem`."""

    subject: str
    kernel: Function
    reference: Function
    contract: Contract
    arguments: Arguments
    operands: Sequence[Operand]  # one for each of the arguments' tensors
    # The same functions and options on other arguments. What the options say of slots must hold.
    with_arguments: Callable[[Arguments], "Problem"]
    with_reference_on: Callable[[torch.device], "Problem"]
    reference_device: torch.device
    given: Arguments  # as `with_arguments` takes them: without the destinations that were supplied
    callees: tuple[Any, Any]  # the kernel and the reference, as `make_problem` got them
    excuses_unwritten: bool  # what the reference leaves unwritten, as `empty` does
    parameters: Mapping[str, frozenset[int]]  # the kernel's, with the slots that each is given
    has_reference: bool = True  # if not, the kernel stands in for one, in `callees` too

    seed: int = 0  # of the random generators, before each call
    outputs: frozenset[int] = frozenset()  # if any, these operands replace the results
    allows_tf32: bool = False
    precision: str | None = None  # the narrowest type that the kernel's arithmetic passes through
    scratch: frozenset[int] = frozenset()  # operands that the kernel may overwrite
    overwrites_incoming: bool = False  # its backward pass may overwrite the incoming gradients
    batched: frozenset[int] = frozenset()  # operands whose rows must not affect each other
    sharing: Sharing = field(default_factory=Sharing)  # kept in every call; a trial works it out
    returns_wide: bool = False  # the reference may leave results in a dtype that it widened to
    amend: Callable[[Sequence[torch.Tensor]], list[torch.Tensor]] | None = None  # to valid inputs

    result_names: Sequence[str] = ()
    workspaces: frozenset[int] = frozenset()  # results that only the backward pass understands
    statistics: frozenset[int] = frozenset()  # results that each device keeps in its own form
    alignment: int = 1  # in bytes, of the addresses that the kernel takes
    is_gradient: bool = False

    @property
    def is_own_reference(self) -> bool:
        """Whether one operator was given for both sides."""
        kernel, reference = self.callees
        return self.has_reference and (kernel is THE_REFERENCE or kernel is reference)

    @property
    def kept_weights(self) -> frozenset[int]:
        """Those that no probe varies: a user's module may hold what it has derived from them."""
        return frozenset(() if self.arguments.is_drawn else self.arguments.weights.values())

    def slots_of(self, names: Iterable[str], option: str) -> frozenset[int]:
        """Of the kernel's parameters that an option names. Raises InputError for another name."""
        slots: set[int] = set()
        for name in names:
            if name not in self.parameters:
                known = ", ".join(self.parameters) or "none with a name"
                raise InputError(f"{option}: the kernel has no parameter {name!r}; it has {known}")
            slots |= self.parameters[name]
        return frozenset(slots)


def make_problem(
    kernel: Any,
    reference: Any,
    arguments: Arguments,
    schema: Overload | None = None,
    *,
    subject: str = "",
    names: Mapping[int, Operand] | None = None,
    destinations: Collection[int] | None = None,
    contract: Contract | None = None,
    trusts_reference: bool = True,
    reference_device: torch.device = HOST,
    pairing: Pairing | None = None,
    **fields: Any,
) -> Problem:
    """Each side is a function, a module, an operator or `OfTensors`.

    The kernel may be `THE_REFERENCE`, or else the reference may be None. `pairing` says which
    weights of modules become operands.
    `schema` is the operator that the reference is, or stands for. `names` and `destinations` go by
    slot, and replace what the parameters suggest. `contract` holds unless a schema says otherwise.
    A reference that is the kernel under test itself is not to be trusted. `fields` are those of
    `Problem`. Raises BindingError if the arguments do not fit, and what the reference raises if it
    has to show the shapes of the kernel's destinations.
    """
    if reference is None:
        reference, trusts_reference, fields = kernel, False, fields | {"has_reference": False}
    pairing = pairing or Pairing.of_equals(
        reference if kernel is THE_REFERENCE else kernel, reference
    )
    arguments = pairing.added_to(arguments)
    options: dict[str, Any] = {
        "pairing": pairing,
        "subject": subject,
        "names": names,
        "destinations": destinations,
        "contract": contract,
        "trusts_reference": trusts_reference,
        "reference_device": reference_device,
    }
    remake = partial(make_problem, kernel, reference, schema=schema, **options, **fields)
    right = _bound_reference(reference, arguments, schema)
    tested = right if kernel is THE_REFERENCE else _bound_kernel(kernel, arguments, schema)
    contract = contract_of(right, tested) or contract or Contract()
    operands = _operands(right, tested, arguments, names or {}, destinations)
    subject = subject or name_of(tested.function if isinstance(tested, Bound) else tested)
    parameters = _parameters(tested, operands)
    added = tested.destinations if isinstance(tested, Bound) else ()
    tested, right = pairing.kernel(tested, arguments), pairing.reference(right, arguments)
    # Copies hide aliases and gradients, so only a schema can stand in for an unguarded reference.
    can_be_guarded = contract.is_binding and not arguments.needs_gradient
    if not fields.get("has_reference", True):
        right = OwnReference(on_device(right, reference_device), reference_device)
    elif reference_device != HOST or (can_be_guarded and not trusts_reference):
        right = OnCopies(on_device(right, reference_device), reference_device, arguments.on_host)
    problem = Problem(
        subject=subject,
        kernel=tested,
        reference=right,
        contract=contract,
        arguments=arguments,
        operands=operands,
        with_arguments=remake,
        with_reference_on=lambda device: remake(arguments=arguments, reference_device=device),
        reference_device=reference_device,
        given=arguments,
        callees=(kernel, reference),
        excuses_unwritten=trusts_reference,
        parameters=parameters,
        **fields,
    )
    return _with_destinations(problem, added) if added else problem


def names_in(
    named: Iterable[Named], parameters: Mapping[int, str] | None = None
) -> dict[int, Operand]:
    """What findings call each slot: after its first parameter, or else as it was written."""
    names: dict[int, Operand] = {}
    for position, (written, value) in enumerate(named):
        for member, slot in enumerate(slots_in(value)):
            name = (parameters or {}).get(slot) or written or f"argument {position}"
            own = name if isinstance(value, Slot) else f"{name}[{member}]"
            names.setdefault(slot, Operand(own, name))
    return names


def contract_of(*sides: Function) -> Contract | None:
    """From the schema of the last side, the kernel, or else from the reference's."""
    for side in reversed(sides):
        # A Python wrapper may do more than the operator that it is named after.
        if isinstance(side, Bound) and side.overload and not inspect.isfunction(side.function):
            name, is_kernel = side.overload.name(), side is sides[-1]
            # PyTorch exempts its own composite operators from their schemas, and a few more.
            is_exempt = name.startswith("aten::") and (
                is_composite(side.overload) or "unsafe" in name or name.startswith("aten::set_")
            )
            writes, aliases = declared_writes(side), declared_aliases(side)
            return Contract(writes, aliases, is_kernel and not is_exempt, is_kernel)
    return None


def on_device(function: Function, device: torch.device) -> Function:
    return function.on(device) if isinstance(function, Bound) and device.type != "cpu" else function


def _bound_reference(function: Any, arguments: Arguments, schema: Overload | None) -> Function:
    bound = _as_given(function, arguments, schema) or bind(function, arguments.named, schema)
    if bound is None:
        raise BindingError(function, arguments.named)
    return bound


def _bound_kernel(function: Any, arguments: Arguments, schema: Overload | None) -> Function:
    return _as_given(function, arguments, schema) or bind_kernel(
        function, arguments.named, len(arguments.tensors), arguments.extras
    )


def _as_given(function: Any, arguments: Arguments, schema: Overload | None) -> Function | None:
    if isinstance(function, OfTensors):
        return function.function
    if schema and function is schema and all(name for name, _ in arguments.named):
        return Bound.by_name(schema, dict(arguments.named))
    return None


def _operands(
    reference: Function,
    kernel: Function,
    arguments: Arguments,
    names: Mapping[int, Operand],
    destinations: Collection[int] | None,
) -> list[Operand]:
    own = names_in((kernel.values or kernel.kwargs).items()) if isinstance(kernel, Bound) else {}
    weights = {at: Operand(name, name, is_weight=True) for name, at in arguments.weights.items()}
    names = own | dict(names)
    if destinations is None:
        overload = reference.overload if isinstance(reference, Bound) else None
        outs = {"out", *(out_arguments(overload) if overload else ())}
        # An `out` that is given twice is an input as well.
        uses = Counter(leaf.index for leaf in leaves_of(arguments.named) if isinstance(leaf, Slot))
        destinations = {at for at, each in names.items() if each.argument in outs and uses[at] < 2}
    if isinstance(kernel, Bound) and kernel.overload:  # a registered kernel's names go first
        names |= own
    return [
        replace(
            weights.get(slot) or names.get(slot) or Operand(f"tensor {slot}", f"tensor {slot}"),
            needs_gradient=slot in arguments.needs_gradient,
            is_destination=slot in destinations,
        )
        for slot in range(len(arguments.tensors))
    ]


def _parameters(kernel: Function, operands: Sequence[Operand]) -> dict[str, frozenset[int]]:
    """What findings call an argument serves too, since a builtin has no names of its own."""
    own = kernel.parameters if isinstance(kernel, Bound) else {}
    return own | {
        name: frozenset(slot for slot, each in enumerate(operands) if each.argument == name)
        for name in (each.argument for each in operands)
        if name not in own
    }


def _with_destinations(problem: Problem, names: Sequence[str]) -> Problem:
    """Give an `out=` kernel tensors like the reference's results, and have both fill them."""
    given, functional = problem.arguments, problem.reference
    count = len(given.tensors)

    def draw(number: int) -> list[torch.Tensor]:
        inputs = given.draw(number)
        results = flatten(functional([tensor.clone() for tensor in inputs]))
        if len(results) != len(names):
            raise ValueError(f"{len(results)} results cannot fill {', '.join(names)}")
        random = generator(problem.seed, number)
        stale = Uniform(-100, 100)
        return inputs + [draw_tensor(each.shape, each.dtype, stale, random) for each in results]

    def reference(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        results = flatten(functional(tensors[:count]))
        return [out.copy_(result) for out, result in zip(tensors[count:], results, strict=True)]

    return replace(
        problem,
        arguments=replace(given, tensors=draw(0), redraw=draw),
        operands=[*problem.operands, *(Operand(name, name, is_destination=True) for name in names)],
        reference=reference,
    )
