"""The function that makes a view again: a lambda, one of torchgen's classes, or ours."""

import re
from collections.abc import Iterator, Sequence

from trueport.layer.auditing.kernel import Facts, Kernel, Value
from trueport.layer.auditing.trace import (
    Call,
    Expression,
    Nodes,
    Trace,
    lambda_parameters,
    whole_call,
)
from trueport.layer.cpp.names import operator_struct
from trueport.layer.plan import Plan, View
from trueport.report import Finding
from trueport.schema.cpp.syntax import spell, split

_PLAIN = {
    "support_as_strided": True,
    "is_python_dispatch": False,
    "get_view_replay_enabled": False,
    "needs_replay": False,
}
_NEEDED = _PLAIN | {"needs_replay": True}
_NO_STRIDES = _NEEDED | {"support_as_strided": False}


def check_replay(
    kernel: Kernel, plan: Plan, call: Call, view: View, replay: Nodes, reverse: Nodes | None
) -> Iterator[Finding]:
    situations = {"for a tensor without as_strided": _NO_STRIDES}
    if reverse is not None:  # the three came into PyTorch together
        situations["for a Python subclass"] = _NEEDED | {"is_python_dispatch": True}
        situations["when view replay is on"] = _NEEDED | {"get_view_replay_enabled": True}
    if plan.always_replays:
        situations["for a plain tensor, although the view changes the dtype or a flag"] = _PLAIN
    faults: dict[str, int] = {}
    for role, nodes in (("replay", replay), ("reverse", reverse)):
        if nodes is None:
            continue
        chosen = {name: _function(kernel, nodes, call, facts) for name, facts in situations.items()}
        if lacking := [name for name, function in chosen.items() if not function]:
            when = "" if len(lacking) == len(chosen) else f" {' or '.join(lacking)}"
            yield kernel.report("missing-replay", f"has no {role} function{when}", call.line)
            break
        if function := next(iter(chosen.values())):
            check = _replay_faults if role == "replay" else _reverse_faults
            faults |= dict.fromkeys(check(kernel, plan, view, function), function.line)
    if faults:
        yield kernel.report("wrong-replay", "; ".join(faults), min(faults.values()))


def _function(kernel: Kernel, nodes: Nodes, call: Call, facts: Facts) -> Expression | None:
    chosen = kernel.choose(nodes, call.scope, facts)
    # What is left of a null is `nullptr`, `{}`, or a variable that was never assigned.
    return chosen if len(chosen.nodes) > 1 else None


def _replay_faults(kernel: Kernel, plan: Plan, view: View, function: Expression) -> Iterator[str]:
    if lambda_parameters(function.nodes):
        yield from _lambda_faults(kernel, plan, view, function)
    call = whole_call(function.nodes, function.scope)
    if not (call and call.word == "make_unique" and call.template):
        return
    name = call.template[-1].word
    if name == "Replay" and kernel.layer.format:
        yield from _own_faults(kernel, plan, view, call)
    elif plan.schema.namespace == "aten":
        if _squeezed(name) != _squeezed(operator_struct(plan.schema) + "ViewFunc"):
            yield f"the replay is {name}, which belongs to another operator"
        arguments = list(call.arguments)
        if (
            plan.is_multi_output
            and spell(arguments.pop() if arguments else ()) not in call.scope.elements
        ):
            yield "the replay is not told which of the results it makes"
        yield from _argument_faults(kernel, plan, view, arguments, function)


def _lambda_faults(kernel: Kernel, plan: Plan, view: View, function: Expression) -> Iterator[str]:
    call, is_aten = _returned_call(function), plan.schema.namespace == "aten"
    if call is None:
        yield from ["the replay does not call the operator"] * is_aten
        return
    name = call.name.split("::")[-2] if call.name.endswith("::call") else call.word
    if name.removesuffix("_symint") not in (plan.schema.name, operator_struct(plan.schema), "call"):
        # Another library may well make its view with ATen's operators.
        yield from [f"the replay calls {call.name}"] * is_aten
        return
    arguments: list[Nodes] = list(call.arguments)
    if call.receiver and call.word != "call":
        arguments.insert(view.base, call.receiver)
    base = arguments.pop(view.base) if view.base < len(arguments) else ()
    if [spell(base)] != lambda_parameters(function.nodes):
        yield f"the replay works on {spell(base) or 'nothing'}, not on the base that it is given"
    yield from _argument_faults(kernel, plan, view, arguments, function)


def _reverse_faults(kernel: Kernel, plan: Plan, view: View, function: Expression) -> Iterator[str]:
    parameters = lambda_parameters(function.nodes)
    call = _returned_call(function) if parameters else whole_call(function.nodes, function.scope)
    if not (kernel.layer.format or plan.schema.namespace == "aten"):
        return
    name = "reverse_of" if kernel.layer.format else f"{operator_struct(plan.schema)}_inverse"
    if not call or call.word.replace("_copy", "") != name or not call.arguments:
        yield f"the reverse function does not call {name}"
        return
    base, *rest = call.arguments
    origin = kernel.value(base, function.scope)
    if (origin.kind, origin.index) != ("argument", view.base):
        yield f"the reverse function takes {spell(base)} for the base"
    if kernel.layer.format:
        return
    # The view, a mode and perhaps the result's index come before the operator's own arguments.
    head = [spell(part) for part in rest[: 2 + plan.is_multi_output]]
    has_index = not plan.is_multi_output or head[2:] == list(function.scope.elements)[-1:]
    if head[:1] != parameters or not has_index:
        yield "the reverse function works on another view than it is given"
    yield from _argument_faults(kernel, plan, view, rest[len(head) :], function)


def _returned_call(function: Expression) -> Call | None:
    returns = Trace(function.nodes[-1].children).returns
    return whole_call(returns[-1].nodes, function.scope) if returns else None


def _argument_faults(
    kernel: Kernel, plan: Plan, view: View, given: Sequence[Nodes], function: Expression
) -> Iterator[str]:
    """`given` should be all arguments but the base."""
    others = [at for at in range(len(plan.schema.arguments)) if at != view.base]
    values = [kernel.value(part, function.scope) for part in given]
    if [(value.kind, value.index, value.extent) for value in values] != [
        ("argument", position, "whole") for position in others
    ]:
        passed = ", ".join(map(spell, given))
        yield f"the replay passes ({passed}) in place of ({plan.names(others)})"
        return
    is_lambda = function.nodes[0].kind == "["
    if is_lambda and "&" in spell(function.nodes[:1]) and others:
        yield "the replay captures by reference what ends with the call"
    for position, value in zip(others, values, strict=True):
        argument = plan.schema.arguments[position]
        # A range starts at 0 anyway.
        is_same = value.stand_in == argument.default or (argument.name, value.stand_in) == (
            "start",
            "0",
        )
        if value.stand_in is not None and not is_same:
            yield f"the replay turns an absent {argument.name} into {value.stand_in}"
        is_borrowed = re.search(
            "ArrayRef|TensorList|string_view", kernel.function.types[1 + position]
        )
        if is_lambda and is_borrowed and not value.is_copy:
            yield f"the replay keeps {argument.name} without a copy, and the caller frees it"


def _own_faults(kernel: Kernel, plan: Plan, view: View, call: Call) -> Iterator[str]:
    if len(call.arguments) != 6:
        yield "the replay lacks an argument"
        return
    handle, stack, base, *places = call.arguments
    name, _, overload = kernel.entry.name.partition(".")
    if spell(handle) not in ("op", f'find_operator("{name}", "{overload}")'):
        yield f"the replay calls {spell(handle)}"
    stack = list(kernel.choose(stack, call.scope, {}).nodes)
    if kernel.is_boxed:
        is_complete = spell(stack) == "copy_arguments(op, stack)"
    else:
        values = [kernel.value(part, call.scope) for n in stack[1:2] for part in split(n.children)]
        is_complete = values == [Value("argument", at) for at in range(len(kernel.parameters))]
    if not is_complete:
        yield f"the replay passes {spell(stack)}, not the arguments of the call"
    element = list(call.scope.elements)[-1:]
    is_base = kernel.value(base, call.scope).kind == "argument"
    if not is_base or list(map(spell, places)) != [str(view.base), str(view.result), *element]:
        yield "the replay takes another base or result than the view has"


def _squeezed(name: str) -> str:
    return name.replace("_", "").lower()
