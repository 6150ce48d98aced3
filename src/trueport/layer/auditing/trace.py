"""What a function's body does, in order, and under which guard, conditions and loops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from trueport.schema.cpp.syntax import MAX_DEPTH, Node, spell, split

Nodes = Sequence[Node]

_GUARDS = ("AutoDispatchBelowADInplaceOrView", "AutoDispatchBelowInplaceOrView")


class TooDeepError(Exception):
    """Statements are nested past all reason."""


@dataclass(frozen=True)
class Scope:
    is_guarded: bool = False
    # Each condition, and the value that it has here.
    conditions: tuple[tuple[Nodes, bool], ...] = ()
    # The names that stand for each element of something in turn.
    elements: Mapping[str, Nodes] = field(default_factory=dict)
    in_lambda: bool = False
    depth: int = 0
    step: int = 0  # counts the statements

    def given(self, condition: Nodes, value: bool) -> "Scope":
        return replace(self, conditions=(*self.conditions, (condition, value)))

    def inner(self) -> "Scope":
        if self.depth + len(self.conditions) > MAX_DEPTH:
            raise TooDeepError
        return replace(self, depth=self.depth + 1)


@dataclass(frozen=True)
class Call:
    name: str
    receiver: Nodes
    template: Nodes
    arguments: list[list[Node]]
    line: int
    scope: Scope

    @property
    def word(self) -> str:
        return self.name.rpartition("::")[2]


@dataclass(frozen=True)
class Expression:
    nodes: Nodes
    line: int
    scope: Scope


class Trace:
    """Statements that cannot be reached are left out."""

    def __init__(self, body: Nodes) -> None:
        self.calls: list[Call] = []
        self.assignments: dict[str, list[Expression]] = {}
        self.returns: list[Expression] = []
        self._steps = count(1)
        self._block(body, Scope())

    def assigned(self, name: str, scope: Scope) -> list[Expression]:
        """The values that a variable was given before this point, the latest first."""
        earlier = reversed(self.assignments.get(name, []))
        return [value for value in earlier if value.scope.step < scope.step]

    def _block(self, nodes: Nodes, scope: Scope) -> bool:
        """Whether control can leave the block at its end."""
        index = 0
        after: Scope | None = scope.inner()
        while after and index < len(nodes):
            index, after = self._statement(nodes, index, after)
        return after is not None

    def _statement(self, nodes: Nodes, start: int, scope: Scope) -> tuple[int, Scope | None]:
        """Where the next statement starts, and its scope. None if it cannot be reached."""
        if start >= len(nodes):
            return start, scope
        first = nodes[start]
        if first.kind == "{":
            return start + 1, scope if self._block(first.children, scope) else None
        if first.word in ("try", "do"):
            return self._statement(nodes, start + 1, scope.inner())
        head = start + 1 + any(node.word == "constexpr" for node in nodes[start + 1 : start + 2])
        if first.word in ("if", "for", "while", "catch") and head < len(nodes):
            header = nodes[head].children
            if first.word == "if":
                return self._branches(nodes, head + 1, header, scope)
            inner = _in_loop(header, scope.inner())
            if first.word == "catch":
                inner = inner.given([first], True)
            return self._statement(nodes, head + 1, inner)[0], scope
        end = next((at for at in range(start, len(nodes)) if nodes[at].word == ";"), len(nodes))
        return end + 1, self._simple(nodes[start:end], scope)

    def _branches(
        self, nodes: Nodes, start: int, condition: Nodes, scope: Scope
    ) -> tuple[int, Scope | None]:
        self._scan(condition, scope)
        end, after_then = self._statement(nodes, start, scope.inner().given(condition, True))
        after_else: Scope | None = scope
        if end < len(nodes) and nodes[end].word == "else":
            end, after_else = self._statement(nodes, end + 1, scope.inner().given(condition, False))
        if after_then and after_else:
            return end, scope
        return end, scope.given(condition, bool(after_then)) if after_then or after_else else None

    def _simple(self, nodes: Nodes, scope: Scope) -> Scope | None:
        if not nodes:
            return scope
        if _is_guard(nodes):
            return replace(scope, is_guarded=True)
        scope = replace(scope, step=next(self._steps))
        self._scan(nodes, scope)
        words = [node.word for node in nodes]
        if words[0] == "return":
            self.returns.append(Expression(nodes[1:], nodes[0].line, scope))
        elif "=" in words:
            sign = words.index("=")
            targets = [node.text for node in nodes[:sign] if node.kind == "name"]
            is_plain = sign and nodes[sign - 1].kind == "name"
            # After x += 1 or x[0] = y, x is not what it was, and not the right side either.
            value = Expression(nodes[sign + 1 :] if is_plain else nodes, nodes[0].line, scope)
            self.assignments.setdefault(targets[-1] if targets else "", []).append(value)
        elif declared := _declaration(nodes):
            value = Expression(declared[1], nodes[0].line, scope)
            self.assignments.setdefault(declared[0], []).append(value)
        return None if words[0] in ("return", "throw", "break", "continue") else scope

    def _scan(self, nodes: Nodes, scope: Scope) -> None:
        for index, node in enumerate(nodes):
            if node.kind == "{" and any(child.word == ";" for child in node.children):
                self._block(node.children, replace(scope, in_lambda=True))
            elif node.children or node.kind == "(":
                call = call_at(nodes, index, scope)
                self._scan(
                    node.children, _in_visitor(call, scope.inner()) if call else scope.inner()
                )
                self.calls += [call] if call else []


def call_at(nodes: Nodes, index: int, scope: Scope) -> Call | None:
    """The call whose arguments are `nodes[index]`, if they are a call's."""
    if index < 1 or nodes[index].kind != "(":
        return None
    name, depth = index - 1, 0
    while name > 0 and (depth or nodes[name].word == ">"):
        depth += (nodes[name].word == ">") - (nodes[name].word == "<")
        name -= 1
    if nodes[name].kind != "name" or nodes[name].word == "return":
        return None
    is_method = name > 1 and nodes[name - 1].word in (".", "->")
    start = name - 1
    while is_method and start > 0 and nodes[start - 1].word not in ("return", "=", ","):
        start -= 1
    receiver = nodes[start : name - 1] if is_method else ()
    template, arguments = nodes[name + 2 : index - 1], split(nodes[index].children)
    return Call(nodes[name].text, receiver, template, arguments, nodes[name].line, scope)


def whole_call(nodes: Nodes, scope: Scope) -> Call | None:
    """The call, if the expression is nothing else."""
    call = call_at(nodes, len(nodes) - 1, scope)
    if call and (call.receiver or len(nodes) == 2 + len(call.template) + 2 * bool(call.template)):
        return call
    return None


def lambda_parameters(nodes: Nodes) -> list[str]:
    is_lambda = len(nodes) > 2 and (nodes[0].kind, nodes[1].kind) == ("[", "(")
    return [part[-1].text for part in split(nodes[1].children) if part] if is_lambda else []


def _declaration(nodes: Nodes) -> tuple[str, Nodes] | None:
    """The name and the value in `Type name;` and `Type name(value);`."""
    *head, last = nodes
    value: Nodes = ()
    if last.kind in ("(", "{") and head:
        value, last = last.children, head.pop()
    follows_type = head and (head[-1].kind == "name" or head[-1].word in (">", "&"))
    return (last.text, value) if follows_type and last.kind == "name" else None


def _is_guard(nodes: Nodes) -> bool:
    """A temporary, a function declaration such as `guard()`, and `guard(false)` guard nothing."""
    nodes = nodes[nodes[0].word == "const" :]
    if len(nodes) < 2 or nodes[1].kind != "name":
        return False
    rest = spell(nodes[2:])
    if nodes[0].word == "ExcludeDispatchKeyGuard":
        return "InplaceOrView" in rest and "after_" not in rest
    return nodes[0].word in _GUARDS and rest in ("", "{}", "(true)", "{true}")


def _in_loop(header: Nodes, scope: Scope) -> Scope:
    declaration, *ranges = split(header, ":") or [[]]
    if not (declaration and ranges):
        return scope
    return replace(scope, elements={**scope.elements, declaration[-1].text: ranges[0]})


def _in_visitor(call: Call, scope: Scope) -> Scope:
    """Our `for_each_view(bases, results, lambda)` is a loop over both."""
    if call.word != "for_each_view" or len(call.arguments) != 3:
        return scope
    names = zip(lambda_parameters(call.arguments[2]), call.arguments, strict=False)
    return replace(scope, elements={**scope.elements, **dict(names)})
