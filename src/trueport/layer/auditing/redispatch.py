"""The call that passes on to the backend. It can be judged with no schema."""

import re
from collections.abc import Iterator

from trueport.layer.auditing.kernel import Kernel, Value
from trueport.layer.auditing.trace import Call
from trueport.layer.plan import Plan
from trueport.report import Finding
from trueport.schema.cpp.syntax import flatten, spell, split

_BELOW = re.compile(
    r"after_(AD)?InplaceOrView_keyset|DispatchKeySet[({]FULL_AFTER, (AD)?InplaceOrView[)}]"
)


def check_redispatch(kernel: Kernel, plan: Plan | None) -> Iterator[Finding]:
    if not kernel.redispatches:
        yield kernel.report("wrong-redispatch", "never redispatches to the backend")
    for call in kernel.redispatches:
        if call is not kernel.redispatches[0] and not call.scope.conditions:
            yield kernel.report("wrong-redispatch", "redispatches a second time", call.line)
        if not call.scope.is_guarded:
            message = "redispatches with the key not excluded"
            yield kernel.report("missing-guard", message, call.line)
        if not _is_masked(kernel, call):
            keys = spell(call.arguments[0]) if call.arguments else "nothing"
            message = f"redispatches with {keys}, not with the incoming keys below this one"
            yield kernel.report("wrong-redispatch", message, call.line)
        if target := _wrong_target(kernel, call, plan):
            yield kernel.report("wrong-redispatch", f"redispatches to {target}", call.line)
        yield from _check_arguments(kernel, call)


def _is_masked(kernel: Kernel, call: Call) -> bool:
    keys = kernel.choose(next(iter(call.arguments), ()), call.scope, {})
    sides = [kernel.choose(side, keys.scope, {}).nodes for side in split(keys.nodes, "&")]
    texts = [re.sub(r"(\w*::)+", "", spell(side)) for side in sides]
    masks = [text for text in texts if _BELOW.fullmatch(text)]
    incoming = kernel.function.names[kernel.is_boxed :][:1]
    return len(masks) == 1 and [text for text in texts if text not in masks] == incoming


def _wrong_target(kernel: Kernel, call: Call, plan: Plan | None) -> str | None:
    qualified, _, overload = kernel.entry.name.partition(".")
    name = qualified.rpartition("::")[2]
    if call.receiver:
        if kernel.is_boxed and [spell(call.receiver)] == kernel.function.names[:1]:
            return None
        handle = kernel.choose(call.receiver, call.scope, {}).nodes
        strings = [node.text for node in flatten(handle) if node.kind == "string"]
        # A handle that is made elsewhere cannot be judged.
        return None if strings in ([qualified, overload], []) else ".".join(filter(None, strings))
    if call.word == "redispatch":  # at::_ops::name_overload::redispatch
        is_right = call.name.split("::")[-2:-1] == [f"{name}_{overload}" if overload else name]
    else:  # at::redispatch::name, which C++ picks from its overloads
        is_out = plan and any(plan.schema.arguments[at].keyword_only for at in plan.writes)
        endings = ("", "_outf") if plan is None else ("_outf",) if is_out else ("",)
        is_right = call.word.replace("_symint", "") in [name + ending for ending in endings]
    return None if is_right else call.name


def _check_arguments(kernel: Kernel, call: Call) -> Iterator[Finding]:
    given = [spell(part) for part in call.arguments[1:]]
    if kernel.is_boxed:
        wanted = kernel.function.names[2:]
        is_right = given == wanted
    else:
        wanted = kernel.parameters
        values = [kernel.value(part, call.scope) for part in call.arguments[1:]]
        is_right = values == [Value("argument", position) for position in range(len(wanted))]
    if not is_right:
        message = f"forwards ({', '.join(given)}) in place of ({', '.join(wanted)})"
        if given == wanted:
            message = "changes an argument before it forwards it"
        yield kernel.report("wrong-arguments", message, call.line)
