"""The `def` and `impl` calls of a C++ file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trueport.errors import InputError
from trueport.schema.cpp_syntax import Node, Source, flatten, parse_cpp, spell, split
from trueport.schema.model import Position, Schema
from trueport.schema.parser import parse_schema

_IMPLICIT = {"", "CatchAll", "CompositeImplicitAutograd"}
_WRAPPERS = {"TORCH_SELECTIVE_SCHEMA", "TORCH_SELECTIVE_NAME", "schema"}
_MOST_MACROS = 8  # one inside another


@dataclass(frozen=True)
class Block:
    """A `TORCH_LIBRARY` macro or one of its relatives. Empty fields are not known."""

    namespace: str = ""
    key: str = ""
    line: int = 0


@dataclass(frozen=True)
class Registration:
    """`m.def(text, ...)` or `m.impl(text, ...)`. `text` is None if it is computed at run time."""

    method: str
    text: str | None
    rest: list[list[Node]]
    block: Block
    line: int

    @property
    def function(self) -> list[Node]:
        """The kernel, if one is given."""
        given = [part for part in self.rest if part and not _is_tags_or_policy(part)]
        return given[-1] if given else []

    @property
    def key(self) -> str:
        """The dispatch key, from the call itself or else from its block."""
        function = self.function
        if len(function) == 2 and function[0].word == "dispatch":
            named = split(function[1].children)[:1]
        else:
            named = self.rest[:1] if self.method == "impl" and len(self.rest) > 1 else []
        return named[0][-1].word.removeprefix("k") if named and named[0] else self.block.key


def read_cpp_library(text: str, file: str, namespace: str | None) -> list[Schema]:
    found = list(registrations(parse_cpp(text, file), namespace))
    keys: dict[str, set[str]] = {}
    for call in found:
        if call.method == "impl" and call.text and call.block.line:
            keys.setdefault(qualify(call.text, call.block.namespace), set()).add(call.key)
    schemas = []
    for call in found:
        if call.method != "def":
            continue
        if call.text is None and call.block.line:
            raise InputError(
                f"{file}:{call.line}: this schema is put together by code or by a macro of "
                "another file. Read the built library instead, with --load and --namespace"
            )
        if call.text is None or "(" not in call.text:
            continue  # a name alone: pybind11, or an inferred schema, which has no marks
        schema = parse_schema(call.text, Position(file, call.line))
        schema = replace(schema, namespace=schema.namespace or call.block.namespace)
        own = keys.get(schema.full_name, set()) | ({call.key} if call.function else set())
        schemas.append(replace(schema, is_composite=bool(own & _IMPLICIT) if own else None))
    return schemas


def qualify(name: str, namespace: str) -> str:
    return name if "::" in name or not namespace else f"{namespace}::{name}"


def registrations(source: Source, namespace: str | None = None) -> Iterator[Registration]:
    """`namespace` stands in for a macro that the build defines, such as TORCH_EXTENSION_NAME."""

    def search(nodes: Sequence[Node], block: Block) -> Iterator[Registration]:
        for index, node in enumerate(nodes):
            before = [Node("", "", 0)] * 2 + list(nodes[max(0, index - 2) : index])
            first, second = before[-2:]
            if node.kind == "(" and first.word in (".", "->") and second.word in ("def", "impl"):
                name, *rest = split(node.children) or [[]]
                line = name[0].line if name else node.line
                if not (name and name[0].word == "init"):  # the constructor of a custom class
                    yield Registration(second.word, _string(name, source), rest, block, line)
            elif node.kind == "{" and "TORCH_LIBRARY" in first.word and second.kind == "(":
                parts = split(second.children) or [[]]
                key = spell(parts[1]) if len(parts) == 3 else ""
                inner = Block(_namespace(parts[0], source, namespace), key, first.line)
                yield from search(node.children, inner)
            elif node.children:
                yield from search(node.children, block)

    return search(source.nodes, Block())


def _is_tags_or_policy(nodes: list[Node]) -> bool:
    words = [node.text for node in flatten(nodes)]
    return nodes[0].kind == "{" or any(
        "Tag::" in word or "AliasAnalysisKind" in word or word.lower().endswith("tags")
        for word in words
    )


def _string(nodes: Sequence[Node], source: Source, depth: int = 0) -> str | None:
    """The value of adjacent literals, some of which may be macros of this file."""
    if len(nodes) == 2 and nodes[0].word in _WRAPPERS and nodes[1].children:
        return _string(split(nodes[1].children)[0], source, depth)
    text = ""
    for node in nodes:
        piece = node.text if node.kind == "string" else None
        if node.kind == "name" and node.text in source.macros and depth < _MOST_MACROS:
            if node.text not in source.strings:
                body = parse_cpp(source.macros[node.text], "").nodes
                source.strings[node.text] = None  # should it use itself
                source.strings[node.text] = _string(body, source, depth + 1)
            piece = source.strings[node.text]
        if piece is None or len(text) > 1 << 16:
            return None
        text += piece
    return text


def _namespace(nodes: list[Node], source: Source, given: str | None) -> str:
    pasted = len(nodes) == 2 and "CONCAT" in nodes[0].word
    name = ""
    for part in split(nodes[1].children) if pasted else [nodes]:
        word = spell(part)
        word = spell(parse_cpp(source.macros.get(word, word), "").nodes)
        # _C is a common namespace; a longer name in capitals is a macro.
        if word.isupper() and word[0] != "_" and "_" in word:
            word = given or "?"
        name += word
    return name if name.isascii() and name.isidentifier() else ""
