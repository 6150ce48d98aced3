"""The schemas that a Python file defines with `torch.library`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from trueport.backports import ignoring_warnings
from trueport.errors import InputError
from trueport.schema.model import Position, Schema
from trueport.schema.parser import parse_schema
from trueport.schema.python.names import Names
from trueport.schema.python.signature import UnknownError, signature
from trueport.schema.reading import IMPLICIT_KEYS, Reading, Unread, qualify

_MOST_BYTES = 2 << 20  # a syntax tree takes hundreds of times the room of its text
_ADVICE = "Read it with --load and --namespace instead"
_MAKER = re.compile(r"(.*\.)?(custom_op|triton_op)")
_WRAPPER = re.compile(r"(register|define)\w*_(custom|triton)_op|(custom|triton)_op_wrapper", re.I)
_LIBRARY = re.compile(r"(.*\.)?(Library|_scoped_library)")
_SCHEMA = re.compile(r"\s*[\w:.]+\s*\(")


def read_python_library(text: str, file: str) -> Reading:
    if len(text) > _MOST_BYTES:
        raise InputError(f"{file}: larger than the limit of {_MOST_BYTES >> 20} MiB. {_ADVICE}")
    try:
        with ignoring_warnings():  # of the file's own escapes
            tree = ast.parse(text)
        return _Module(tree, file).read()
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno or 1}: not Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise InputError(f"{file}: nested too deeply. {_ADVICE}") from None


class _Module:
    def __init__(self, tree: ast.Module, file: str) -> None:
        self.file, self.names = file, Names(tree)
        nodes = list(ast.walk(tree))
        self.calls = [node for node in nodes if isinstance(node, ast.Call)]
        self.functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        self.statements = [node.value for node in nodes if isinstance(node, ast.Expr)]
        self.decorated = {each: f for f in self.functions for each in f.decorator_list}
        self.applied = {call.func: call.args[0] for call in self.calls if call.args}
        self.libraries: dict[str, list[ast.Call]] = {}
        for name, value in self.names.assignments:
            if isinstance(value, ast.Call) and _LIBRARY.fullmatch(self.names.dotted(value.func)):
                self.libraries.setdefault(name, []).append(value)

    def read(self) -> Reading:
        reading, keys = Reading(), self.keys()
        for call in sorted(self.calls, key=lambda call: (call.lineno, call.col_offset)):
            at = Position(self.file, call.lineno)
            try:
                schema = self.definition(call, at)
            except UnknownError as error:
                reading.unread.append(Unread(at, str(error), self.namespace_of(call)))
                continue
            if schema and (own := keys.get(schema.full_name)):
                schema = replace(schema, is_composite=bool(own & IMPLICIT_KEYS))
            reading.schemas += [schema] if schema else []
        reading.unread += self.wrapped()
        reading.unread.sort(key=lambda each: each.position.line)
        return reading

    def wrapped(self) -> Iterator[Unread]:
        """The uses of a project's own way to make a custom operator."""
        standing = {*self.decorated, *self.statements}
        for use in dict.fromkeys([*self.decorated, *self.calls]):
            call = use if isinstance(use, ast.Call) else None
            name = self.names.dotted(call.func if call else use).rpartition(".")[2]
            is_known = _MAKER.fullmatch(name) or name in ("infer_schema", "partial")
            if (use in standing and _WRAPPER.search(name)) or (
                call and _given(call, "mutates_args") and not is_known
            ):
                yield Unread(Position(self.file, use.lineno), f"made by {name}")

    def definition(self, call: ast.Call, at: Position) -> Schema | None:
        """None if the call defines nothing. Raises UnknownError."""
        callee, tags = self.names.dotted(call.func), self.tags(call)
        is_composite = None
        if _MAKER.fullmatch(callee) and (
            callee.startswith("torch.") or _given(call, "mutates_args")
        ):
            text, is_composite = self.custom_op(call, tags), False
        elif callee == "torch.library.define":
            is_old = bool(call.args and self.library(call.args[0], at.line))  # define(lib, schema)
            name = "" if is_old else self.constant(_given(call, "qualname", 0))
            text = name + self.constant(_given(call, "schema", 1))
        elif callee.endswith(".define") and (schema := _given(call, "schema", 0)):
            text = self.constant(schema)
            if not _SCHEMA.match(text):  # TorchScript, or something else of that name
                return None
        elif (
            callee.endswith("partial")
            and call.args
            and _MAKER.fullmatch(self.names.dotted(call.args[0]))
        ):
            raise UnknownError("made by a partial")
        else:
            return None
        found = parse_schema(text, at)
        namespace = found.namespace or self.namespace_of(call)
        return replace(found, namespace=namespace, tags=tags, is_composite=is_composite)

    def custom_op(self, call: ast.Call, tags: frozenset[str]) -> str:
        name = self.constant(_given(call, "name", 0))
        schema = _given(call, "schema")
        if schema and not (isinstance(schema, ast.Constant) and schema.value is None):
            return name + self.constant(schema)
        given = _given(call, "fn", 1) or self.applied.get(call)
        named = [f for f in self.functions if isinstance(given, ast.Name) and f.name == given.id]
        if not (function := self.decorated.get(call) or (named[0] if len(named) == 1 else None)):
            raise UnknownError("the function is not in this file")
        mutated = _given(call, "mutates_args")
        if self.names.text(mutated) == "unknown":
            return name + signature(function, None, tags, self.names)
        if not mutated or (items := self.names.items(mutated)) is None:
            raise UnknownError("mutates_args is not a constant of this file")
        return name + signature(function, list(map(self.constant, items)), tags, self.names)

    def constant(self, node: ast.expr | None) -> str:
        if (text := self.names.text(node)) is None:
            raise UnknownError("not a constant of this file")
        return text

    def tags(self, call: ast.Call) -> frozenset[str]:
        given = _given(call, "tags")
        nodes = (self.names.items(given) or [given]) if given else []
        names = [self.names.dotted(node).rpartition(".") for node in nodes]
        return frozenset(name for owner, _, name in names if owner.endswith("Tag"))

    def library(self, node: ast.expr, line: int) -> ast.Call | None:
        """The call that made it: of several for one name, the last before `line`."""
        if isinstance(node, ast.Call) and _LIBRARY.fullmatch(self.names.dotted(node.func)):
            return node
        made = self.libraries.get(ast.unparse(node), [])
        return min(
            made, key=lambda call: (call.lineno > line, abs(line - call.lineno)), default=None
        )

    def library_of(self, call: ast.Call) -> ast.Call | None:
        """The library of `lib.method(...)`, or of `function(lib, ...)`."""
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        found = (self.library(node, call.lineno) for node in [*receiver, *call.args[:1]])
        return next(filter(None, found), None)

    def namespace_of(self, call: ast.Call) -> str:
        if library := self.library_of(call):
            return self.names.text(_given(library, "ns", 0)) or ""
        name = self.names.text(call.args[0]) if call.args else None
        return (name or "").rpartition("::")[0]

    def keys(self) -> dict[str, set[str]]:
        """The dispatch keys on which each operator has a kernel, where they are constants."""
        keys: dict[str, set[str]] = {}
        for call in self.calls:
            callee, library = self.names.dotted(call.func), None
            if callee.endswith(".impl"):
                library = self.library_of(call)
            if callee == "torch.library.impl":
                at = 1 if library else 0
                name, key = _given(call, "qualname", at), _given(call, "types", at + 1)
            elif library:
                name, key = _given(call, "op_name", 0), _given(call, "dispatch_key", 2)
            else:
                continue
            key = key or (library and _given(library, "dispatch_key", 2))
            text, word = self.names.text(name), self.names.text(key) if key else ""
            if text and word is not None:
                keys.setdefault(qualify(text, self.namespace_of(call)), set()).add(word)
        return keys


def _given(call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg == keyword), None)
