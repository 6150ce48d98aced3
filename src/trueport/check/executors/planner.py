"""Turning a case and its executor into a plan."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trueport.atk import aclnn
from trueport.atk.effects import Effects, in_place, sparing
from trueport.atk.executor import BUILT_IN_EXECUTORS, HOST_NODE, Executor, Node
from trueport.atk.plugins.ascend import AclnnBaseApi
from trueport.atk.plugins.configs import CaseConfig
from trueport.atk.preparation import Preparation
from trueport.cases.draw import generator
from trueport.cases.model import Argument, Case
from trueport.cases.ranges import Choice
from trueport.cases.writer import spell_for_plugins
from trueport.check.operators import names
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.binding import Bound
from trueport.check.operators.planner import contract_of, with_kernel
from trueport.check.operators.resolver import Reference, Resolver
from trueport.check.plan import Contract, Operand, Plan
from trueport.errors import InputError
from trueport.tensors.arguments import Named, Slot, slots_in
from trueport.tensors.host import Function, flatten, narrowed


def executor_for(
    case: Case, arguments: Arguments, resolver: Resolver, file: Path
) -> Reference | None:
    plugins, given = resolver.plugins, resolver.settings.reference
    plugin = plugins.find("executor", case.api_type, file)
    if plugin is None:
        is_needed = not given and case.api_type not in BUILT_IN_EXECUTORS
        if not is_needed or not (plugins.keys("executor") or plugins.failures):
            return None
        raise InputError(f"api_type: {plugins.lack('executor', case.api_type)}")
    if issubclass(plugin.kind, AclnnBaseApi):
        raise InputError(f"api_type: {plugin} is for Ascend's C interface, which is not driven")

    def find_function() -> Any:
        if (function := names.resolve(case.name, resolver.user)) is None:
            raise InputError(f"name: unknown operator: {case.name[:80]!r} is not in torch")
        return function

    note = f"{plugin} prepares the inputs" if given else f"the reference is {plugin}"
    if resolver.kernel is None:
        device = Node.of(resolver.settings.backend).name
        note += f", and {'is' if given else 'so is'} the kernel, as device {device!r}"
    if any(issubclass(each.kind, AclnnBaseApi) for each in plugins.beside(plugin)):
        note += "; Ascend's C interface is not driven"
    subject = case.name or case.aclnn_name or case.api_type
    with suppress(InputError):
        subject = resolver.reference(case, arguments).name
    subject = resolver.kernel_name(arguments.call, len(arguments.tensors)) or subject
    seed = int(generator(*arguments.keys).integers(2**31))
    config = CaseConfig.model_validate(spell_for_plugins(case))
    executor = Executor(
        plugin, config, _with_hints(case, arguments.call, seed), seed, find_function
    )
    return Reference.planned(subject, note, partial(_plan, case, arguments, executor, resolver))


def _plan(
    case: Case, arguments: Arguments, executor: Executor, resolver: Resolver, subject: str
) -> Plan:
    node = Node.of(resolver.settings.backend)
    preparation = Preparation(executor, arguments.draw) if executor.sees_the_inputs else None
    # An executor that prepares each device's inputs in its own way is left to do so.
    runs_elsewhere = node != HOST_NODE and not (resolver.kernel or resolver.settings.reference)
    is_on_its_own = preparation and runs_elsewhere and not preparation.is_alike_on(node)
    if is_on_its_own:
        preparation = None
    draw = preparation.draw if preparation else arguments.draw
    every = preparation.first.call if preparation else executor.call
    kept = preparation.first.state if preparation and preparation.rewrites else {}
    inputs, seed = draw(0), int(generator(*arguments.keys).integers(2**31))

    def run(tensors: Sequence[torch.Tensor], node: Node = HOST_NODE) -> Any:
        # An executor may set requires_grad, and must not find the last call's gradients.
        own = [each if each.requires_grad else each.detach() for each in tensors]
        begun = preparation.resume(own, node) if preparation else executor.begin(own, node)
        return executor.finish(*begun)

    hints = {each.name for each in case.inputs if each.members[0].dtype == "non_param"}
    call = [(name, value) for name, value in every if not name or name not in hints]
    extras = {name: value for name, value in kept.items() if isinstance(value, Slot)}
    extras |= {name: value for name, value in every if name and name in hints}
    kernel = resolver.bind_with_extras(call, extras, len(inputs)) if resolver.kernel else None
    given = resolver.bind_reference(call)
    declared = contract_of(kernel, kernel) if kernel else Contract()
    operands = _operands(case, call, extras, len(inputs))

    effects = Effects(run, inputs, seed)
    outputs = [slot for each in case.outputs for slot in _argument(call, each)]
    writes = outputs or _writes(case, call, operands, declared, effects)
    targets = effects.targets(writes, inputs)
    scratch = effects.written - set(writes) if effects.shapes else set()
    free = frozenset(range(len(inputs)) if is_on_its_own else scratch)

    def reference(tensors: Sequence[torch.Tensor]) -> Any:
        with effects.steady_draws(tensors):
            results = flatten(sparing(run, scratch)(tensors))
        if not results and not effects.written:
            raise NotImplementedError(f"{executor.plugin} returns nothing as device 'cpu'")
        return narrowed(results, tensors) if kernel and kernel.destinations else results

    plan = Plan(
        subject=subject,
        operands=operands,
        draw=draw,
        reference=in_place(given or reference, targets),
        kernel=in_place(_as_kernel(run, executor, node, bool(effects.shapes)), targets),
        contract=declared if declared.is_registered else Contract(free, free),
        seed=seed,
        outputs=frozenset(outputs),
        allows_tf32=any(tensor.dtype == "hf32" for tensor in arguments.tensors),
        amend=preparation.amend if preparation else None,
        returns_wide=not given,
        call=call,
        extras=extras,
    )
    return with_kernel(plan, kernel) if isinstance(kernel, Bound) else plan


def _as_kernel(run: Any, executor: Executor, node: Node, has_results: bool) -> Function:
    lack = f"{executor.plugin} has no branch for the device {node.name!r}"

    def kernel(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        try:
            results = flatten(run(tensors, node))
        except UnboundLocalError:
            raise NotImplementedError(lack) from None
        if has_results and not results:
            raise NotImplementedError(lack)
        # Executors often end with .cpu(), which says nothing about the operator.
        return [each.to(tensors[0].device) for each in results] if tensors else results

    return kernel


def _writes(
    case: Case,
    call: Sequence[Named],
    operands: Sequence[Operand],
    declared: Contract,
    effects: Effects,
) -> list[int]:
    """The operands that the operator, and not only its executor, writes."""
    if declared.is_registered:
        return sorted(slot for slot in declared.writes if slot < len(operands))
    echoed = list(effects.echoes.values())
    if aclnn.is_in_place(case.aclnn_name) or re.search("[^_]_$", case.name):
        return echoed or next(filter(None, (slots_in(value) for _, value in call)), [])
    if not case.aclnn_name:
        return echoed
    return [slot for slot in echoed if aclnn.is_written(operands[slot].argument)]


def _argument(call: Sequence[Named], output: int | str) -> list[int]:
    if isinstance(output, str):
        return slots_in(dict(call).get(output))
    values = [value for name, value in call if not name] or [value for _, value in call]
    return slots_in(values[output]) if output < len(values) else []


def _operands(
    case: Case, call: Sequence[Named], extras: dict[str, Any], count: int
) -> list[Operand]:
    operands = [Operand("a tensor of the executor's own", "its own tensors")] * count
    marks = {each.name: each.members[0].backward for each in case.arguments}
    positional = [each.members[0].backward for each in case.arguments if not each.name]
    any_marked = any(tensor.backward for tensor in case.tensors())
    for name, value in extras.items():
        if isinstance(value, Slot):
            operands[value.index] = Operand(f"the executor's {name}", name)
    for position, (written, value) in enumerate(call):
        is_marked = marks.get(written, False) if written else any(positional[position:][:1])
        name = written or f"argument {position}"
        for member, slot in enumerate(slots_in(value)):
            operands[slot] = Operand(
                name if isinstance(value, Slot) else f"{name}[{member}]",
                argument=name,
                needs_gradient=case.backward and (is_marked or not any_marked),
            )
    return operands


def _with_hints(case: Case, call: Sequence[Named], seed: int) -> list[Named]:
    """The `non_param` arguments in their places, each with one of its texts."""

    def hint(argument: Argument) -> Named:
        choices = [member.range_values for member in argument.members]
        texts = [e.items[seed % len(e.items)] for e in choices if isinstance(e, Choice)]
        return argument.name, texts if argument.is_sequence else texts[0]

    parameters = iter(call)
    return [
        hint(each) if each.members[0].dtype == "non_param" else next(parameters)
        for each in case.inputs
    ]
