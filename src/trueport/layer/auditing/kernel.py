"""One kernel under audit, and the meaning of the expressions in it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from trueport.layer.auditing.reader import Entry, Function, LayerFile
from trueport.layer.auditing.trace import Call, Expression, Nodes, Scope, Trace, whole_call
from trueport.layer.ledger import finding
from trueport.report import Finding
from trueport.report.model import Severity
from trueport.schema.cpp.syntax import flatten, spell, split

# What is so in one situation: the result of each function, by the end of its name.
Facts = Mapping[str, bool]

REDISPATCH = ("redispatch", "redispatchBoxed")

_SAME_VALUE = {
    "move",
    "forward",
    "const_cast",
    "value",
    "toTensor",
    "toTensorList",
    "toTensorVector",
}
_USUAL: Facts = {"defined": True, "has_value": True, "isTensor": True, "is_inference": False}
_MAX_STEPS = 12


@dataclass(frozen=True)
class Value:
    """Where a value comes from. `index` is None for all results together."""

    kind: Literal["argument", "result", "recorded", "unknown"] = "unknown"
    index: int | None = None
    extent: Literal["whole", "each", "part"] = "whole"
    is_copy: bool = False
    stand_in: str | None = None  # what takes its place when it is absent


class Kernel:
    def __init__(self, layer: LayerFile, entry: Entry, function: Function) -> None:
        self.layer, self.entry, self.function = layer, entry, function
        self.trace = Trace(function.body)
        self.is_boxed = "makeFromBoxedFunction" in entry.words
        # The key set comes first in a typed kernel, and second in a boxed one.
        self.parameters = [] if self.is_boxed else function.names[1:]
        self.calls = [call for call in self.trace.calls if self.holds(call.scope) is not False]
        self.redispatches = [call for call in self.calls if _is_redispatch(call)]

    def report(
        self, code: str, message: str, line: int | None = None, severity: Severity = "error"
    ) -> Finding:
        at = self.layer.at(line or self.function.line)
        return finding(code, severity, self.entry.name, message, at)

    def is_before_redispatch(self, call: Call) -> bool:
        first = next((each for each in self.calls if each is call or _is_redispatch(each)), None)
        return bool(self.redispatches) and first is call

    def value(self, nodes: Nodes, scope: Scope, steps: int = 0) -> Value:
        if not nodes or steps > _MAX_STEPS:
            return Value()

        def of(inner: Nodes, inner_scope: Scope = scope) -> Value:
            return self.value(inner, inner_scope, steps + 1)

        if len(nodes) == 1 and nodes[0].kind == "name":
            name = nodes[0].text
            if name in scope.elements:
                return _narrowed(of(scope.elements[name]), is_each=True)
            if assigned := self.trace.assigned(name, scope):
                return of(assigned[0].nodes, assigned[0].scope)
            if name in self.parameters:
                return Value("argument", self.parameters.index(name))
        elif len(nodes) == 1 and nodes[0].kind == "(":
            return of(nodes[0].children)
        elif nodes[0].word == "*":
            return of(nodes[1:])
        elif nodes[-1].kind == "[":
            return _narrowed(
                of(nodes[:-1]), _is_running_index(nodes[:-1], nodes[-1].children, scope)
            )
        elif call := whole_call(nodes, scope):
            operand = call.receiver or next(iter(call.arguments), ())
            return _value_of_call(call, of(operand))
        elif nodes[-1].kind == "(" and any(_names_redispatch(n.text) for n in flatten(nodes)):
            return Value("result")  # a lambda that is called at once
        return Value()

    def choose(self, nodes: Nodes, scope: Scope, facts: Facts, steps: int = 0) -> Expression:
        """The expression that `nodes` comes down to, through variables and `?:`."""
        words = [node.word for node in nodes]
        if steps > _MAX_STEPS or not nodes:
            return Expression(nodes, nodes[0].line if nodes else self.function.line, scope)
        call = whole_call(nodes, scope)
        if "?" in words and nodes[0].kind != "[":
            condition, when_true, when_false = _ternary(nodes)
            truth = self.truth(condition, facts, steps + 1)
            if truth is not None:
                return self.choose(when_true if truth else when_false, scope, facts, steps + 1)
        elif len(nodes) == 1 and nodes[0].kind == "(":
            return self.choose(nodes[0].children, scope, facts, steps + 1)
        elif call and call.word == "move" and call.arguments:
            return self.choose(call.arguments[0], scope, facts, steps + 1)
        elif len(nodes) == 1 and nodes[0].kind == "name":
            for assigned in self.trace.assigned(nodes[0].text, scope):
                if self.holds(assigned.scope, facts, steps + 1) is not False:
                    return self.choose(assigned.nodes, assigned.scope, facts, steps + 1)
        return Expression(nodes, nodes[0].line, scope)

    def holds(self, scope: Scope, facts: Facts = _USUAL, steps: int = 0) -> bool | None:
        """Whether a scope is entered. None if that depends on more than the facts."""
        truths = [(self.truth(nodes, facts, steps), wanted) for nodes, wanted in scope.conditions]
        return _all([None if truth is None else truth == wanted for truth, wanted in truths])

    def truth(self, nodes: Nodes, facts: Facts, steps: int = 0) -> bool | None:
        if not nodes or steps > _MAX_STEPS:
            return None
        if len(parts := split(nodes, "||")) > 1:
            return _not(_all([_not(self.truth(part, facts, steps + 1)) for part in parts]))
        if len(parts := split(nodes, "&&")) > 1:
            return _all([self.truth(part, facts, steps + 1) for part in parts])
        if nodes[0].word == "!":
            return _not(self.truth(nodes[1:], facts, steps + 1))
        if len(nodes) > 1:
            call = whole_call(nodes, Scope())
            if call and call.word == "needs_replay" and spell(nodes[-1:]) != "(base, view)":
                return False  # ours compares the two, and would miss a change of dtype
            known = (value for name, value in facts.items() if call and call.name.endswith(name))
            return next(known, None)
        if nodes[0].kind == "(":
            return self.truth(nodes[0].children, facts, steps + 1)
        if len(assigned := self.trace.assignments.get(nodes[0].text, [])) == 1:
            return self.truth(assigned[0].nodes, facts, steps + 1)
        if nodes[0].text in self.parameters:
            kind = self.function.types[1 + self.parameters.index(nodes[0].text)]
            return facts.get("has_value") if "optional<" in kind and "Tensor" in kind else None
        return {"true": True, "1": True, "false": False, "0": False}.get(nodes[0].text)


def _is_redispatch(call: Call) -> bool:
    return _names_redispatch(call.name)


def _names_redispatch(name: str) -> bool:
    return any(part in REDISPATCH for part in name.split("::"))


def _value_of_call(call: Call, operand: Value) -> Value:
    numbers = [spell(part) for part in (call.template, *call.arguments[2:3])]
    number = next((int(text) for text in numbers if text.isdecimal() and len(text) < 9), None)
    if _is_redispatch(call):
        return Value("result")
    if call.word == "as_view":
        return Value("recorded")
    if call.word in _SAME_VALUE:
        return operand
    if call.word == "vec":
        return replace(operand, is_copy=True)
    if call.word == "value_or" and call.arguments:
        return replace(operand, stand_in=spell(call.arguments[0]))
    if call.word in ("get", "at") and call.receiver and call.arguments:
        return _narrowed(operand, _is_running_index(call.receiver, call.arguments[0], call.scope))
    if number is not None and call.word == "argument":
        return Value("argument", number)
    if number is not None and (
        call.word == "result_at" or (call.word, operand.kind) == ("get", "result")
    ):
        return Value("result", number)
    return Value()


def _narrowed(value: Value, is_each: bool) -> Value:
    return replace(value, extent="each" if is_each and value.extent != "part" else "part")


def _is_running_index(items: Nodes, index: Nodes, scope: Scope) -> bool:
    if len(index) != 1 or index[0].kind != "name":
        return False
    if index[0].text not in scope.elements:
        return True  # a counting loop, which is taken on trust
    call = whole_call(scope.elements[index[0].text], scope)
    return call is not None and list(map(spell, call.arguments)) == [f"{spell(items)}.size()"]


def _ternary(nodes: Nodes) -> tuple[Nodes, Nodes, Nodes]:
    question = [node.word for node in nodes].index("?")
    depth = 0
    for index in range(question, len(nodes)):
        depth += (nodes[index].word == "?") - (nodes[index].word == ":")
        if not depth:
            return nodes[:question], nodes[question + 1 : index], nodes[index + 1 :]
    return (), (), ()


def _not(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _all(truths: list[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True
