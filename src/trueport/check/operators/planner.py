"""Turning a case into a plan."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from trueport.cases.draw import draw_tensor, generator
from trueport.cases.model import Case
from trueport.cases.ranges import Uniform
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.binding import Bound, declared_aliases, declared_writes
from trueport.check.operators.resolver import Reference, Resolver, is_module, offered
from trueport.check.plan import Contract, Operand, Plan
from trueport.errors import InputError
from trueport.tensors.arguments import Named, Slot, filled, slots_in
from trueport.tensors.host import HOST, Function, flatten
from trueport.tensors.placement import OnCopies
from trueport.torch_private import Overload, is_composite, schema_of


def subject_of(arguments: Arguments, reference: Reference, resolver: Resolver) -> str:
    """The name for findings. Refuses a kernel that cannot take the reference's arguments."""
    function = resolver.kernel or reference.wanted
    if function is None or reference.planner or is_module(reference.bound.function):
        return reference.name
    kernel = resolver.bind_kernel(reference.bound.arguments, len(arguments.tensors), function)
    return kernel.function.name() if isinstance(kernel.function, Overload) else reference.name


def plan_case(case: Case, arguments: Arguments, reference: Reference, resolver: Resolver) -> Plan:
    if reference.planner:
        return reference.planner(reference.name)
    bound = reference.bound
    outputs = [case.argument_for(output).members for output in case.outputs]
    plan = Plan(
        subject=subject_of(arguments, reference, resolver),
        operands=_operands(case, arguments, bound),
        draw=arguments.draw,
        reference=bound,
        kernel=bound,
        seed=int(generator(*arguments.keys).integers(2**31)),
        outputs=frozenset(
            slot
            for slot, tensor in enumerate(arguments.tensors)
            if any(tensor is member for members in outputs for member in members)
        ),
        allows_tf32=any(tensor.dtype == "hf32" for tensor in arguments.tensors),
        is_drawn=case.origin is None,
        geometries=arguments.geometries,
    )
    if is_module(bound.function):
        return _with_module(plan, case, arguments, bound, resolver)
    function = resolver.kernel or reference.wanted
    slots = len(plan.operands)
    kernel = bound if function is None else resolver.bind_kernel(bound.arguments, slots, function)
    plan = replace(plan, contract=contract_of(bound, kernel))
    is_own_reference = (kernel.overload or kernel.function) == (bound.overload or bound.function)
    if is_own_reference and not reference.is_stock:
        plan = replace(plan, excuses_unwritten=False)
        if plan.contract.is_binding and not case.backward:  # copies hide aliases and gradients
            plan = replace(plan, reference=OnCopies(bound, HOST))
    return replace(plan, call=bound.arguments) if function is None else with_kernel(plan, kernel)


def _operands(case: Case, arguments: Arguments, bound: Bound) -> list[Operand]:
    parameters = {slot: name for name, value in bound.values.items() for slot in slots_in(value)}
    schema = schema_of(bound.overload).arguments if bound.overload else []
    destinations = {"out", *(argument.name for argument in schema if argument.is_out)}
    any_marked = any(tensor.backward for tensor in arguments.tensors)
    operands = []
    for position, (written, value) in enumerate(arguments.call + arguments.constructor):
        for member, slot in enumerate(slots_in(value)):
            name = parameters.get(slot) or written or f"argument {position}"
            operands.append(
                Operand(
                    name if isinstance(value, Slot) else f"{name}[{member}]",
                    argument=name,
                    needs_gradient=case.backward
                    and (arguments.tensors[slot].backward or not any_marked),
                    is_destination=name in destinations,
                )
            )
    return operands


def contract_of(reference: Bound, kernel: Bound) -> Contract:
    def has_schema(bound: Bound) -> bool:
        # A Python wrapper may do more than the operator that it is named after.
        return bool(bound.overload) and not inspect.isfunction(bound.function)

    source = next(filter(has_schema, (kernel, reference)), None)
    if source is None or source.overload is None:
        return Contract()
    name = source.overload.name()
    # PyTorch exempts its own composite operators from their schemas, and a few more on purpose.
    exempt = name.startswith("aten::") and (
        is_composite(source.overload) or "unsafe" in name or name.startswith("aten::set_")
    )
    return Contract(
        declared_writes(source),
        declared_aliases(source),
        is_binding=source is kernel and not exempt,
        is_registered=source is kernel,
    )


def with_kernel(plan: Plan, kernel: Bound) -> Plan:
    plan = replace(plan, kernel=kernel, operands=_renamed(plan.operands, kernel))
    return _with_destinations(plan, kernel.destinations) if kernel.destinations else plan


def _renamed(operands: Sequence[Operand], kernel: Bound) -> list[Operand]:
    """Findings speak of the arguments by the names that a registered kernel gives them."""
    renamed = list(operands)
    for name, value in kernel.values.items() if kernel.overload else ():
        for member, slot in enumerate(slots_in(value)):
            if slot < len(renamed):
                label = name if isinstance(value, Slot) else f"{name}[{member}]"
                renamed[slot] = replace(renamed[slot], name=label, argument=name)
    return renamed


def _with_destinations(plan: Plan, names: Sequence[str]) -> Plan:
    """Give an `out=` kernel tensors like the reference's results, and have both fill them."""
    given = len(plan.operands)

    def draw(number: int) -> list[torch.Tensor]:
        inputs = plan.draw(number)
        results = flatten(plan.reference([tensor.clone() for tensor in inputs]))
        if len(results) != len(names):
            raise ValueError(f"{len(results)} results cannot fill {', '.join(names)}")
        random = generator(plan.seed, number)
        stale = Uniform(-100, 100)
        return inputs + [draw_tensor(each.shape, each.dtype, stale, random) for each in results]

    def reference(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        results = flatten(plan.reference(tensors[:given]))
        return [out.copy_(result) for out, result in zip(tensors[given:], results, strict=True)]

    added = [Operand(name, name, is_destination=True) for name in names]
    return replace(plan, operands=[*plan.operands, *added], draw=draw, reference=reference)


def _with_module(
    plan: Plan, case: Case, arguments: Arguments, constructor: Bound, resolver: Resolver
) -> Plan:
    """A module's weights and buffers become operands, so that every probe covers them."""
    given = len(plan.operands)
    tensors = arguments.draw(0)
    floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]

    def build(bound: Bound) -> torch.nn.Module:
        torch.default_generator.manual_seed(plan.seed)
        module: torch.nn.Module = bound(tensors)
        return module.to(floats[0]) if floats else module

    module = build(constructor)
    state = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    weights = [
        Operand(name, name, needs_gradient=case.backward and tensor.requires_grad)
        for name, tensor in state.items()
    ]
    reference = _module_call(module, list(state), arguments.call, given)
    plan = replace(
        plan,
        operands=[*plan.operands, *weights],
        draw=lambda number: arguments.draw(number) + [each.detach() for each in state.values()],
        reference=reference,
        kernel=_module_call(build(constructor), list(state), arguments.call, given),
    )
    if resolver.kernel is None:
        return plan
    if not is_module(resolver.kernel):
        slots = {name: Slot(given + position) for position, name in enumerate(state)}
        extras = offered(resolver.kernel, {**vars(module), **constructor.values, **slots})
        kernel = resolver.bind_kernel(arguments.call + extras, len(plan.operands))
        return with_kernel(replace(plan, contract=contract_of(constructor, kernel)), kernel)
    twin = build(resolver.bind_kernel(constructor.arguments, given))
    if strangers := dict(twin.named_parameters()).keys() - state.keys():
        raise InputError(f"--kernel: the reference has no weight {min(strangers)!r} to share")
    return replace(plan, kernel=_module_call(twin, list(state), arguments.call, given))


def _module_call(
    module: torch.nn.Module, state: Sequence[str], call: Sequence[Named], first: int
) -> Function:
    keywords = inspect.signature(module.forward).parameters

    def run(tensors: Sequence[torch.Tensor]) -> Any:
        pairs = [(name, filled(value, tensors)) for name, value in call]
        args = tuple(value for name, value in pairs if name not in keywords)
        kwargs = {name: value for name, value in pairs if name in keywords}
        weights = dict(zip(state, tensors[first:], strict=False))
        return torch.func.functional_call(module, weights, args, kwargs)

    return run
