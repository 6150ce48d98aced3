"""The view records of a kernel, and their creation tags."""

from collections.abc import Iterator
from dataclasses import dataclass

from trueport.layer import aten
from trueport.layer.auditing.kernel import Kernel
from trueport.layer.auditing.replay import check_replay
from trueport.layer.auditing.trace import Call, Nodes
from trueport.layer.plan import Plan, View
from trueport.report import Finding
from trueport.schema.cpp.syntax import spell

_INFERENCE, _GRAD = "InferenceMode::is_enabled", "GradMode::is_enabled"


@dataclass(frozen=True)
class _Optionals:
    """The arguments of `as_view` after its two flags, whose number changed over the years."""

    replay: Nodes = ()
    reverse: Nodes | None = None
    tag: Nodes = ()


def check_views(kernel: Kernel, plan: Plan) -> Iterator[Finding]:
    if aten.is_special(plan.schema):
        return
    missing = list(plan.views)
    for call in kernel.calls:
        if call.word != "as_view" or len(call.arguments) < 4:
            continue
        base, result = (kernel.value(part, call.scope) for part in call.arguments[:2])
        view = View(result.index or 0, -1 if base.index is None else base.index)
        if (base.kind, result.kind) != ("argument", "result") or view not in plan.views:
            yield kernel.report("wrong-view", _describe_wrong(call, plan), call.line)
            missing = [each for each in missing if each.result != view.result]
            continue
        if result.extent != "part" and view in missing:
            missing.remove(view)
        yield from _check_record(kernel, plan, call, view)
    for view in missing:
        which = "every result" if plan.is_multi_output else "its result"
        which = f"result {view.result}" if len(plan.schema.results) > 1 else which
        message = f"does not record {which} as a view of {plan.names([view.base])}"
        yield kernel.report("untracked-view", message)


def _describe_wrong(call: Call, plan: Plan) -> str:
    base, result = (spell(call.scope.elements.get(spell(p), p)) for p in call.arguments[:2])
    bases = plan.names(sorted({view.base for view in plan.views}))
    marked = f"marks views of {bases}" if bases else "marks no view"
    return f"records {result} as a view of {base}, and the schema {marked}"


def _check_record(kernel: Kernel, plan: Plan, call: Call, view: View) -> Iterator[Finding]:
    flags = [kernel.truth(part, {}) for part in call.arguments[2:4]]
    # Of other people's operators, only their own kernel tells.
    is_known = plan.schema.namespace == "aten" or kernel.layer.format
    if is_known and (not plan.is_differentiable) in flags:
        truth = "is" if plan.is_differentiable else "is not"
        message = f"passes the flags {str(flags).lower()} for a view that {truth} differentiable"
        yield kernel.report("wrong-view", message, call.line)
        return
    is_differentiable = flags[0] is not False
    optionals = _optionals(kernel, call)
    yield from _check_tag(kernel, plan, call, optionals.tag, is_differentiable)
    if is_differentiable:
        yield from check_replay(kernel, plan, call, view, optionals.replay, optionals.reverse)
    returned = [kernel.value(each.nodes, each.scope).kind for each in kernel.trace.returns]
    is_for_list = plan.is_multi_output and not kernel.layer.format
    if "recorded" not in returned and not is_for_list and len(plan.schema.results) == 1:
        # Today's as_view changes a differentiable view in place, and copies any other.
        is_harmless = is_differentiable and not kernel.layer.is_old
        message = "drops the tensor that as_view returns"
        yield kernel.report(
            "untracked-view", message, call.line, "warning" if is_harmless else "error"
        )


def _optionals(kernel: Kernel, call: Call) -> _Optionals:
    rest: list[Nodes] = list(call.arguments[4:])
    has_tag = rest and "CreationMeta" in spell(kernel.choose(rest[-1], call.scope, {}).nodes)
    tag = rest.pop() if has_tag or len(rest) > 2 else ()
    return _Optionals(rest[0] if rest else (), rest[1] if len(rest) > 1 else None, tag)


def _check_tag(
    kernel: Kernel, plan: Plan, call: Call, tag: Nodes, is_differentiable: bool
) -> Iterator[Finding]:
    situations = [
        (
            "with grad mode on",
            False,
            True,
            "MULTI_OUTPUT_NODE" if plan.is_multi_output else "DEFAULT",
        ),
        ("under no_grad", False, False, "NO_GRAD_MODE"),
    ]
    if not kernel.layer.is_old:
        situations.append(("in inference mode", True, False, "INFERENCE_MODE"))
    faults = []
    for situation, is_inference, is_grad, wanted in situations:
        wanted = wanted if is_differentiable else "DEFAULT"
        chosen = kernel.choose(tag, call.scope, {_INFERENCE: is_inference, _GRAD: is_grad}).nodes
        if len(chosen) > 1:
            continue  # computed elsewhere
        actual = chosen[0].word if chosen else "DEFAULT"
        is_old_name = kernel.layer.is_old and actual == "MULTI_OUTPUT_SAFE"
        if actual != wanted and not (is_old_name and wanted == "MULTI_OUTPUT_NODE"):
            faults.append(f"{situation} the tag is {actual}, not {wanted}")
    if faults:
        yield kernel.report("wrong-creation-tag", "; ".join(faults), call.line)
