"""Expanding the macros that a file defines itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trueport.errors import InputError
from trueport.schema.cpp.tokens import Node, spell, tokenize

_MOST_TOKENS = 1_000_000
_MOST_NESTED = 100
_HEAD = re.compile(r"\s*define\s+(\w+)(?:\(([^)]*)\))?")


class _Token(NamedTuple):
    node: Node
    origins: frozenset[str] = frozenset()  # the macros that made it, and cannot expand it again

    def is_sign(self, text: str) -> bool:
        return self.node.kind == "sign" and self.node.text == text


_Arguments = dict[str, list[_Token]]


@dataclass(frozen=True)
class _Macro:
    body: list[Node]
    parameters: list[str] | None  # None if it is used without brackets
    is_variadic: bool


class _Stream:
    """Tokens, in front of which more can be put."""

    def __init__(self, tokens: Iterator[_Token]) -> None:
        self._tokens = tokens
        self._front: list[_Token] = []

    def take(self) -> _Token | None:
        return self._front.pop() if self._front else next(self._tokens, None)

    def put(self, tokens: Sequence[_Token]) -> None:
        self._front += reversed(tokens)


class Macros:
    def __init__(self, file: str) -> None:
        self._file = file
        self._macros: dict[str, _Macro] = {}
        self._spent = 0

    def define(self, directive: str, is_conditional: bool) -> None:
        if not (head := _HEAD.match(directive)):
            return
        name, listed = head.groups()
        words = (listed or "").replace(",", " ").split()
        parameters = [word.removesuffix("...") or "__VA_ARGS__" for word in words]
        # The word in front keeps a leading # from being taken for a directive.
        _, *tokens = tokenize(f"define {directive[head.end() :]}")
        body = [token for token in tokens if token.kind != "comment"]
        # Of two branches one is often a stub, which must not hide what the other defines.
        rival = self._macros.get(name) if is_conditional else None
        if not rival or len(body) >= len(rival.body):
            is_variadic = "..." in (listed or "")
            self._macros[name] = _Macro(body, None if listed is None else parameters, is_variadic)

    def undefine(self, name: str) -> None:
        self._macros.pop(name, None)

    def expand(self, nodes: Iterator[Node]) -> Iterator[Node]:
        """`nodes` may define macros as it is read. What a macro makes has the line of its use."""
        return (token.node for token in self._expand(map(_Token, nodes), 0))

    def _expand(self, tokens: Iterator[_Token], depth: int) -> Iterator[_Token]:
        stream = _Stream(tokens)
        while token := stream.take():
            name, line = token.node.text, token.node.line
            macro = self._macros.get(name) if token.node.kind == "name" else None
            if (
                not macro
                or name in token.origins
                or (arguments := self._take_arguments(macro, stream, line)) is None
            ):
                yield token
            elif max(depth, len(token.origins)) > _MOST_NESTED:
                raise InputError(f"{self._file}:{line}: macros nest more than {_MOST_NESTED} deep")
            else:
                origins = token.origins | {name}
                made = self._fill(macro.body, arguments, depth, line)
                joined = {own: own | origins for own in {each.origins for each in made}}
                stream.put([_Token(Node(n.kind, n.text, line), joined[own]) for n, own in made])

    def _take_arguments(self, macro: _Macro, stream: _Stream, line: int) -> _Arguments | None:
        """None if the name is not followed by the brackets that it needs."""
        if macro.parameters is None:
            return {}
        taken: list[_Token] = []
        depth = 0
        while (not taken or depth > 0) and (token := stream.take()):
            taken.append(token)
            depth += token.is_sign("(") - token.is_sign(")")
        self._spend(len(taken), line)
        if depth or len(taken) < 2:
            stream.put(taken)
            return None
        return _assign(macro.parameters, macro.is_variadic, taken[1:-1])

    def _fill(self, body: list[Node], arguments: _Arguments, depth: int, line: int) -> list[_Token]:
        """The body with its parameters replaced, and with `#` and `##` applied."""
        signs = ["", *(node.text if node.kind == "sign" else "" for node in body), ""]
        filled: list[_Token] = []
        has_left = False  # whether a ## has something to paste to
        for node, before, sign, after in zip(body, signs, signs[1:], signs[2:], strict=False):
            if sign in ("#", "##"):
                continue
            given = arguments.get(node.text) if node.kind == "name" else None
            if given is None:
                pieces = [_Token(_qualified(node, arguments))]
            elif before == "#":
                pieces = [_Token(Node("string", spell([each.node for each in given]), line))]
            elif "##" in (before, after):
                pieces = given
            else:
                pieces = list(self._expand(iter(given), depth + 1))
            if before == "##" and has_left and pieces:
                pieces = [*_paste(filled.pop(), pieces[0]), *pieces[1:]]
            has_left = bool(pieces) or (has_left and before == "##")
            self._spend(1 + sum(1 + len(each.node.text) // 32 for each in pieces), line)
            filled += pieces
        return filled

    def _spend(self, tokens: int, line: int) -> None:
        self._spent += tokens
        if self._spent > _MOST_TOKENS:
            raise InputError(
                f"{self._file}:{line}: macros expand to more than {_MOST_TOKENS:,} tokens, so no "
                "schema is read. Read the built library instead, with --load and --namespace"
            )


def _assign(parameters: list[str], is_variadic: bool, tokens: list[_Token]) -> _Arguments:
    parts: list[list[_Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += token.is_sign("(") - token.is_sign(")")
        is_rest = is_variadic and len(parts) == len(parameters)
        if token.is_sign(",") and not (depth or is_rest):
            parts.append([])
        else:
            parts[-1].append(token)
    parts += [[]] * (len(parameters) - len(parts))
    return dict(zip(parameters, parts, strict=False))


def _qualified(node: Node, arguments: _Arguments) -> Node:
    """`DispatchKey::key` is one token here, and holds a parameter."""
    if node.kind != "name" or "::" not in node.text:
        return node
    parts = [
        spell([each.node for each in arguments[part]]) if part in arguments else part
        for part in node.text.split("::")
    ]
    return node._replace(text="::".join(parts))


def _paste(left: _Token, right: _Token) -> list[_Token]:
    if {left.node.kind, right.node.kind} <= {"name", "number"}:
        return [_Token(left.node._replace(text=left.node.text + right.node.text))]
    return [left, right]  # as in `, ## __VA_ARGS__`
