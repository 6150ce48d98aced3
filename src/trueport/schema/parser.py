"""The schema grammar: what torch parses, what torch prints, and what old versions wrote."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, NoReturn, TypeVar

from trueport.errors import InputError
from trueport.schema.model import LIST, OPTIONAL, TUPLE, Alias, Argument, Position, Schema, Type

T = TypeVar("T")

MAX_BYTES = 16 << 20
MAX_DEPTH = 32

_TOKEN = re.compile(
    r"""(?P<blank>\s+|(?:\#|//)[^\n]*)
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
      | (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?j?)
      | (?P<string>"(?:[^"\\\n]|\\.){0,65535}"|'(?:[^'\\\n]|\\.){0,65535}')
      | (?P<unnamed>\$[0-9]+)
      | (?P<sign>->|::|\.\.\.|[-+.,=*|!?()\[\]])
      | (?P<foreign>.)""",
    re.VERBOSE,
)
_GENERIC_TYPES = {"Await", "Dict", "Future", "RRef", "Union"}
_PLAIN_TYPES = {
    *("Tensor", "Scalar", "SymInt", "SymBool", "SymFloat", "ScalarType", "Layout", "MemoryFormat"),
    *("Device", "DeviceIndex", "Storage", "Stream", "Generator", "QScheme", "Dimname"),
    *("Quantizer", "ConstQuantizerPtr", "GraphModule", "None", "NoneType", "Capsule", "PyObject"),
    *("Any", "AnyClassType", "AnyEnumType"),
}


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int


def parse_schema(text: str, position: Position | None = None) -> Schema:
    """Parse one schema, whose text starts at `position`. Raises InputError."""
    parser = _Parser(text, position or Position("<schema>", 1))
    schema = parser.schema()
    if parser.next.kind != "end":
        parser.fail("the end of the schema")
    return schema


def parse_schemas(text: str, file: str) -> list[Schema]:
    """Parse schemas that each start on a new line, with `#` and `//` comments between them."""
    parser = _Parser(text, Position(file, 1), in_file=True)
    schemas = []
    while parser.next.kind != "end":
        schemas.append(parser.schema())
        if parser.next.kind != "end" and not parser.is_on_new_line:
            parser.fail("the end of the line")
    return schemas


def _tokens(text: str, start: Position) -> list[_Token]:
    tokens = []
    line, line_start = start.line, -start.column
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "blank":
            tokens.append(_Token(match.lastgroup or "", match[0], line, match.start() - line_start))
            if (
                match.lastgroup == "foreign"
            ):  # parsing ends here, so a large file is refused at once
                break
        elif "\n" in match[0]:
            line += match[0].count("\n")
            line_start = match.start() + match[0].rindex("\n")
    last = tokens[-1] if tokens else _Token("", "", start.line, start.column)
    return [*tokens, _Token("end", "", last.line, last.column + len(last.text))]


class _Parser:
    def __init__(self, text: str, start: Position, *, in_file: bool = False) -> None:
        self.file, self.in_file = start.file, in_file
        self.tokens = _tokens(text, start)
        self.index = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    @property
    def position(self) -> Position:
        return Position(self.file, self.next.line, self.next.column)

    @property
    def is_on_new_line(self) -> bool:
        return self.next.line > self.tokens[self.index - 1].line

    def refuse(self, cause: str, token: _Token) -> NoReturn:
        raise InputError(f"{self.file}:{token.line}:{token.column}: {cause}")

    def fail(self, expected: str) -> NoReturn:
        token = self.next
        found = "nothing more" if token.kind == "end" else ascii(token.text[:40])
        if self.index and self.is_on_new_line:  # the line that stopped short is the faulty one
            found += f" on line {token.line}"
            last = self.tokens[self.index - 1]
            token = last._replace(column=last.column + len(last.text))
        self.refuse(f"not a schema: expected {expected}, found {found}", token)

    def take(self) -> str:
        self.index += 1
        return self.tokens[self.index - 1].text

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.index += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.fail(repr(text))

    def name(self, role: str) -> str:
        return self.take() if self.next.kind == "name" else self.fail(role)

    def items(self, item: Callable[[], T], closing: str = ")") -> list[T]:
        """What stands between an opening bracket, already taken, and its partner."""
        found: list[T] = []
        while not self.accept(closing):
            if found and not self.accept(","):
                self.fail(f"',' or {closing!r}")
            found.append(item())
        return found

    def schema(self) -> Schema:
        position, namespace = self.position, ""
        name = self.name("an operator's name")
        if self.accept("::"):
            namespace, name = name, self.name("an operator's name")
        overload = self.name("an overload's name") if self.accept(".") else ""
        self.expect("(")
        arguments, keyword_only = [], False
        listed = self.items(self.argument)
        for item in listed:
            if isinstance(item, Argument):
                arguments.append(replace(item, keyword_only=True) if keyword_only else item)
            keyword_only = keyword_only or item == "*"
        self.expect("->")
        results = self.items(self.result) if self.accept("(") else [self.result(is_bare=True)]
        return Schema(
            namespace=namespace,
            name=name,
            overload=overload,
            arguments=tuple(arguments),
            results=tuple(result for result in results if isinstance(result, Argument)),
            more_arguments="..." in listed,
            more_results="..." in results,
            position=position,
        )

    def argument(self) -> Argument | str:
        if self.next.text == "*":
            return self.take()
        if self.next.text == "...":
            return self.ellipsis()
        position, type_ = self.position, self.type()
        name = self.name("an argument's name")
        return Argument(type_, name, self.value() if self.accept("=") else None, position=position)

    def result(self, is_bare: bool = False) -> Argument | str:
        if self.next.text == "...":
            return self.take() if is_bare else self.ellipsis()
        position, type_ = self.position, self.type()
        starts_another = is_bare and self.in_file and self.is_on_new_line
        name = self.take() if self.next.kind == "name" and not starts_another else ""
        return Argument(type_, name, position=position)

    def ellipsis(self) -> str:
        text = self.take()
        return text if self.next.text == ")" else self.fail("')' after '...'")

    def deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            self.refuse(f"nested more than {MAX_DEPTH} deep", self.next)
        return depth + 1

    def type(self, depth: int = 0) -> Type:
        depth = self.deeper(depth)
        type_ = self.marked(self.base_type(depth))
        while self.next.text in ("[", "?"):
            depth = self.deeper(depth)
            if self.take() == "?":
                # torch prints Tensor(a!)?[] as Tensor?(a!)[].
                type_ = Type(OPTIONAL, (self.marked(type_),))
                continue
            is_sized = self.next.kind == "number" and re.fullmatch(r"\d{1,9}", self.next.text)
            size = int(self.take()) if is_sized else None
            self.expect("]")
            type_ = self.marked(Type(LIST, (type_,), size))
        return type_

    def base_type(self, depth: int) -> Type:
        if self.accept("("):
            return Type(TUPLE, tuple(self.items(lambda: self.type(depth))))
        token, name = self.next, self.name("a type")
        if name in _GENERIC_TYPES:
            self.expect("(")
            if self.next.text == ")":
                self.fail("a type")
            return Type(name, tuple(self.items(lambda: self.type(depth))))
        while self.accept("."):
            name += "." + self.name("the name of a class")
        # To torch, a name in lower case is a built-in type or a type variable.
        if not (name in _PLAIN_TYPES or name[0].islower() or "." in name):
            self.refuse(f"unknown type {name[:40]}", token)
        return Type(name)

    def marked(self, type_: Type) -> Type:
        if type_.alias or type_.name == OPTIONAL or self.next.text not in ("!", "("):
            return type_
        start = self.next
        if self.take() == "!":
            return replace(type_, alias=Alias(is_write=True))
        sets = self.alias_sets()
        is_write = self.accept("!")
        # torch prints Tensor! as Tensor($0! -> ).
        after = self.alias_sets() if self.accept("->") and self.next.text != ")" else ()
        self.expect(")")
        if not sets and (after or not is_write):
            self.refuse("an alias set needs a name, unless it only marks a write", start)
        return replace(type_, alias=Alias(sets, is_write, () if after == sets else after))

    def alias_sets(self) -> tuple[str, ...]:
        names = set()
        while True:
            if self.next.kind == "unnamed":
                self.take()
            else:
                names.add("*" if self.accept("*") else self.name("the name of an alias set"))
            if not self.accept("|"):
                return ("*",) if "*" in names else tuple(sorted(names))

    def value(self, depth: int = 0) -> str:
        if self.accept("["):
            depth = self.deeper(depth)
            return f"[{', '.join(self.items(lambda: self.value(depth), ']'))}]"
        if self.next.kind == "string":
            return self.take()
        sign = "-" * self.accept("-")
        if self.next.kind not in ("name", "number"):
            self.fail("a default value")
        text = sign + self.take()
        if self.next.text in ("+", "-") and self.tokens[self.index + 1].kind == "number":
            text += self.take() + self.take()  # a complex number, as torch prints it
        return text
