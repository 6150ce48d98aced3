"""The bumps of a kernel, and what it returns."""

from collections.abc import Iterator

from trueport.layer import aten
from trueport.layer.auditing.kernel import Kernel, Value
from trueport.layer.auditing.trace import Call, Expression, whole_call
from trueport.layer.plan import Plan
from trueport.report import Finding
from trueport.schema.cpp.syntax import spell, split

_BUMPS = ("increment_version", "bump_version")


def check_bumps(kernel: Kernel, plan: Plan) -> Iterator[Finding]:
    if aten.is_special(plan.schema):
        return
    bumped: set[int] = set()
    partly: dict[int, str] = {}
    for call in kernel.calls:
        if not _is_bump(kernel, call):
            continue
        operand = call.receiver[:1] or call.arguments[0]
        value = kernel.value(operand, call.scope)
        positions = _arguments_behind(value, plan)
        if not positions or not positions <= set(plan.writes):
            message = f"bumps {spell(operand)}, which the schema does not mark as written"
            yield kernel.report("wrong-version-bump", message, call.line)
        elif value.extent == "part":
            partly |= dict.fromkeys(positions, f"line {call.line} bumps only some elements")
        elif not kernel.holds(call.scope):
            partly |= dict.fromkeys(positions, f"line {call.line} bumps only under a condition")
        else:
            bumped |= positions
            if kernel.is_before_redispatch(call):
                message = f"bumps {spell(operand)} before the call, so also when that is refused"
                yield kernel.report("wrong-version-bump", message, call.line, "warning")
    if missing := [position for position in plan.writes if position not in bumped]:
        causes = dict.fromkeys(partly[position] for position in missing if position in partly)
        message = "; ".join([f"does not bump {plan.names(missing)}, which it may write", *causes])
        yield kernel.report("missing-version-bump", message)


def _is_bump(kernel: Kernel, call: Call) -> bool:
    is_local = not call.receiver and not call.name.startswith("at::")
    helpers = kernel.layer.functions.get(call.word, []) if is_local else []
    is_bump = call.word in _BUMPS or any(each.mentions("|".join(_BUMPS)) for each in helpers)
    return is_bump and bool(call.receiver or call.arguments)


def _arguments_behind(value: Value, plan: Plan) -> set[int]:
    """A result that hands an argument back is that argument."""
    if value.kind == "argument" and value.index is not None:
        return {value.index}
    handed_back = plan.handed_back[value.index or 0 :][:1] if value.kind == "result" else ()
    return {position for position in handed_back if position is not None}


def check_stack(kernel: Kernel, plan: Plan) -> Iterator[Finding]:
    """A boxed kernel must take its arguments while they are there, and from the right place."""
    names = [argument.name for argument in plan.schema.arguments]
    for call in kernel.calls:
        if call.word not in ("argument", "copy_arguments") or not kernel.redispatches:
            continue
        if not kernel.is_before_redispatch(call):
            message = "reads an argument after the backend has taken it off the stack"
            yield kernel.report("wrong-arguments", message, call.line)
        place = [spell(part) for part in call.arguments[2:]]
        if place and place not in ([str(at), f'"{name}"'] for at, name in enumerate(names)):
            message = f"expects {place[-1]} at position {place[0]}, where the schema has it not"
            yield kernel.report("wrong-arguments", message, call.line)


def check_result(kernel: Kernel, plan: Plan) -> Iterator[Finding]:
    if kernel.is_boxed or not plan.schema.results:
        return
    returns = [each for each in kernel.trace.returns if not each.scope.in_lambda]
    if not returns:
        yield kernel.report("wrong-result", "returns nothing")
    for returned in returns:
        if not _is_right_result(kernel, plan, returned):
            wanted = "the backend's result"
            if None not in plan.handed_back:
                wanted = plan.names(at for at in plan.handed_back if at is not None)
            message = f"returns {spell(returned.nodes)} in place of {wanted}"
            yield kernel.report("wrong-result", message, returned.line)


def _is_right_result(kernel: Kernel, plan: Plan, returned: Expression) -> bool:
    nodes, scope = returned.nodes, returned.scope
    whole = kernel.value(nodes, scope)
    if whole == Value("result") or (plan.views and whole.kind == "recorded"):
        return True
    call = whole_call(nodes, scope)
    if call and call.word in ("forward_as_tuple", "tie", "make_tuple", "tuple"):
        parts = call.arguments
    else:
        parts = split(nodes[0].children) if nodes and nodes[0].kind == "{" else [list(nodes)]
    values = [kernel.value(part, scope) for part in parts]
    return len(values) == len(plan.handed_back) and all(
        value in (Value("result", at), Value("recorded") if own is None else Value("argument", own))
        for at, (value, own) in enumerate(zip(values, plan.handed_back, strict=True))
    )
