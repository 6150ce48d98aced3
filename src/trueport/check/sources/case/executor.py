"""An ATK executor plugin as a case's reference and, with no other kernel, as the kernel too."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trueport.atk import aclnn
from trueport.atk.effects import Effects, in_place, sparing
from trueport.atk.executor import HOST_NODE, Executor, Node
from trueport.atk.plugins.ascend import AclnnBaseApi
from trueport.atk.plugins.configs import CaseConfig
from trueport.atk.preparation import Preparation
from trueport.cases.model import BUILT_IN_EXECUTORS, Argument, Case
from trueport.cases.ranges import Choice
from trueport.cases.writer import spell_for_plugins
from trueport.check.binding import bind, bind_kernel, is_module
from trueport.check.problem import (
    Contract,
    OfTensors,
    Operand,
    Problem,
    contract_of,
    make_problem,
    names_in,
)
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.resolver import (
    Resolved,
    function_named,
    misfit_error,
    operator_name,
    reference_for,
)
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.arguments import Arguments, Named, Slot, slots_in
from trueport.tensors.host import Function, flatten, narrowed


def resolve_executor(arguments: CaseArguments, worker: Worker, file: Path) -> Resolved | None:
    """None if no plugin is meant to run the case."""
    case, plugins, given = arguments.case, worker.code.plugins, worker.settings.reference
    plugin = plugins.find("executor", case.api_type, file)
    if plugin is None:
        is_needed = not given and case.api_type not in BUILT_IN_EXECUTORS
        if not is_needed or not (plugins.keys("executor") or plugins.failures):
            return None
        raise InputError(f"api_type: {plugins.lack('executor', case.api_type)}")
    if issubclass(plugin.kind, AclnnBaseApi):
        raise InputError(f"api_type: {plugin} is for Ascend's C interface, which is not driven")

    def find_function() -> Any:
        if (function := function_named(case.name, worker.code)) is None:
            raise InputError(f"name: unknown operator: {case.name[:80]!r} is not in torch")
        return function

    note = f"{plugin} prepares the inputs" if given else f"the reference is {plugin}"
    if worker.code.kernel is None:
        device = Node.of(worker.settings.backend).name
        note += f", and {'is' if given else 'so is'} the kernel, as device {device!r}"
    if any(issubclass(each.kind, AclnnBaseApi) for each in plugins.beside(plugin)):
        note += "; Ascend's C interface is not driven"
    subject = case.name or case.aclnn_name or case.api_type
    with suppress(InputError):  # for an executor, the name may be only a label
        subject = reference_for(arguments, worker).name
    subject = operator_name(worker.code.kernel, arguments) or subject
    config, seed = CaseConfig.model_validate(spell_for_plugins(case)), arguments.seed
    executor = Executor(
        plugin, config, _with_hints(case, arguments.call, seed), seed, find_function
    )
    return Resolved(subject, note, partial(_problem, executor, arguments, worker, subject))


def _problem(executor: Executor, drawn: CaseArguments, worker: Worker, subject: str) -> Problem:
    case, kernel, node = drawn.case, worker.code.kernel, Node.of(worker.settings.backend)
    preparation = Preparation(executor, drawn.draw) if executor.sees_the_inputs else None
    # An executor that prepares each device's inputs in its own way is left to do so.
    runs_elsewhere = node != HOST_NODE and not (kernel or worker.settings.reference)
    is_on_its_own = preparation and runs_elsewhere and not preparation.is_alike_on(node)
    if is_on_its_own:
        preparation = None
    arguments = _arguments(executor, preparation, drawn)
    call, inputs, names = arguments.named, arguments.tensors, _names(arguments)

    def run(tensors: Sequence[torch.Tensor], node: Node = HOST_NODE) -> Any:
        # An executor may set requires_grad, and must not find the last call's gradients.
        own = [each if each.requires_grad else each.detach() for each in tensors]
        begun = preparation.resume(own, node) if preparation else executor.begin(own, node)
        return executor.finish(*begun)

    tested = bind_kernel(kernel, call, len(inputs), arguments.extras) if kernel else None
    declared = contract_of(tested) if tested else None
    given = _given_reference(worker, call)
    effects = Effects(run, inputs, drawn.seed)
    outputs = [slot for each in case.outputs for slot in _argument(call, each)]
    writes = outputs or _writes(case, call, names, declared, effects)
    targets = effects.targets(writes, inputs)
    scratch = effects.written - set(writes) if effects.shapes else set()
    free = frozenset(range(len(inputs)) if is_on_its_own else scratch)

    def reference(tensors: Sequence[torch.Tensor]) -> Any:
        with effects.steady_draws(tensors):
            results = flatten(sparing(run, scratch)(tensors))
        if not results and not effects.written:
            raise NotImplementedError(f"{executor.plugin} returns nothing as device 'cpu'")
        return narrowed(results, tensors) if tested and tested.destinations else results

    as_kernel = in_place(_as_kernel(run, executor, node, bool(effects.shapes)), targets)
    return make_problem(
        kernel or OfTensors(as_kernel),
        OfTensors(in_place(given or reference, targets)),
        arguments,
        subject=subject,
        names=names,
        destinations=(),
        contract=Contract(free, free),
        seed=drawn.seed,
        outputs=frozenset(outputs),
        allows_tf32=drawn.allows_tf32,
        amend=preparation.amend if preparation else None,
        returns_wide=not given,
    )


def _arguments(
    executor: Executor, preparation: Preparation | None, drawn: CaseArguments
) -> Arguments:
    """A kernel gets the hints, and the tensors that the executor keeps, only if it asks."""
    case, draw = drawn.case, preparation.draw if preparation else drawn.draw
    every = preparation.first.call if preparation else executor.call
    state = preparation.first.state if preparation and preparation.rewrites else {}
    hints = {each.name for each in case.inputs if each.members[0].dtype == "non_param"} - {""}
    call = [(name, value) for name, value in every if name not in hints]
    extras = {name: value for name, value in state.items() if isinstance(value, Slot)}
    extras |= {name: value for name, value in every if name in hints}
    wanted = _with_gradients(case, call) if case.backward else ()
    return Arguments(call, draw(0), (), wanted, extras, draw, is_drawn=True)


def _with_gradients(case: Case, call: Sequence[Named]) -> set[int]:
    marks = {each.name: each.members[0].backward for each in case.arguments}
    positional = [each.members[0].backward for each in case.arguments if not each.name]
    any_marked = any(tensor.backward for tensor in case.tensors())
    return {
        slot
        for position, (name, value) in enumerate(call)
        for slot in slots_in(value)
        if not any_marked or (marks.get(name) if name else any(positional[position:][:1]))
    }


def _names(arguments: Arguments) -> dict[int, Operand]:
    own = Operand("a tensor of the executor's own", "its own tensors")
    names = dict.fromkeys(range(len(arguments.tensors)), own)
    for name, value in arguments.extras.items():
        if isinstance(value, Slot):
            names[value.index] = Operand(f"the executor's {name}", name)
    return names | names_in(arguments.named)


def _given_reference(worker: Worker, call: Sequence[Named]) -> Function | None:
    """What `--reference` names. Its schema is hidden: the executor decides what is written."""
    if not (spec := worker.settings.reference):
        return None
    function = worker.code.reference
    if is_module(function) or (bound := bind(function, call)) is None:
        raise misfit_error(function, spec, call)
    return lambda tensors: bound(tensors)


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
    operands: Mapping[int, Operand],
    declared: Contract | None,
    effects: Effects,
) -> list[int]:
    """The operands that the operator, and not only its executor, writes."""
    if declared:
        return sorted(slot for slot in declared.writes if slot in operands)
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
