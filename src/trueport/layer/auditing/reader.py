"""A layer's file: its functions, its registrations and, if it is ours, its comments."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from trueport.errors import InputError
from trueport.layer.cpp.file import EXCLUDED, FORMAT, MARK, OPTION, SCHEMA
from trueport.layer.options import is_option
from trueport.schema import Position, Schema, parse_schema
from trueport.schema.cpp.registrations import Gap, Registration, registrations
from trueport.schema.cpp.syntax import Node, flatten, parse_cpp, spell, split
from trueport.schema.reading import qualify
from trueport.schema.sources import read_source

KEY, OLD_KEY = "ADInplaceOrView", "InplaceOrView"


@dataclass(frozen=True)
class Function:
    """A definition outside any other. A struct is one too, with no parameters."""

    name: str
    line: int
    parameters: list[list[Node]]
    body: Sequence[Node]

    @property
    def names(self) -> list[str]:
        return [nodes[-1].text if nodes else "" for nodes in self.parameters]

    @property
    def types(self) -> list[str]:
        return [spell(nodes[:-1]) for nodes in self.parameters]

    def mentions(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, node.word) for node in flatten(self.body))


@dataclass(frozen=True)
class Entry:
    """One `m.impl` call."""

    name: str
    registration: Registration
    function: Function | None

    @property
    def namespace(self) -> str:
        return self.name.rpartition("::")[0]

    @property
    def words(self) -> set[str]:
        return {node.word for node in flatten(self.registration.function)}


@dataclass
class LayerFile:
    path: str
    functions: dict[str, list[Function]]
    entries: list[Entry] = field(default_factory=list)
    format: int | None = None  # set if trueport wrote the file
    schemas: list[Schema] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)
    excluded: dict[str, int] = field(default_factory=dict)

    def at(self, line: int) -> Position:
        return Position(self.path, line)

    @cached_property
    def schema_named(self) -> dict[str, Schema]:
        return {each.full_name: each for each in reversed(self.schemas)}

    @property
    def is_old(self) -> bool:
        """Whether it dates from before inference mode, when the key had another name."""
        return all(entry.registration.key == OLD_KEY for entry in self.entries)


def read_layer(path: str) -> LayerFile:
    source = parse_cpp(read_source(path), path)
    if source.unbalanced:
        raise InputError(f"{path}:{source.unbalanced.line}: this bracket has no partner")
    layer = LayerFile(path, functions_of(source.nodes))
    for call in registrations(source):
        if not isinstance(call, Gap) and call.method == "impl" and call.text and call.block.line:
            named = [node.word for node in flatten(call.function) if node.word in layer.functions]
            function = layer.functions[named[-1]][0] if named else None
            # A kernel of the layer is known by its key mask, wherever it was registered.
            is_of_layer = function and function.mentions(r"(after_)?(AD)?InplaceOrView(_keyset)?")
            if call.key in (KEY, OLD_KEY) or (
                is_of_layer and function and _is_bookkeeper(function)
            ):
                layer.entries.append(
                    Entry(qualify(call.text, call.block.namespace), call, function)
                )
    if not layer.entries:
        raise InputError(f"{path}: registers no kernel on {KEY}")
    _read_comments(source.comments, layer)
    return layer


def _is_bookkeeper(function: Function) -> bool:
    """Autograd's kernels use the mask too, and none of them is without a graph node."""
    return not function.mentions("grad_fn") and function.mentions("increment_version|as_view")


def functions_of(nodes: Sequence[Node]) -> dict[str, list[Function]]:
    functions: dict[str, list[Function]] = {}
    for function in _definitions(nodes):
        functions.setdefault(function.name, []).append(function)
    return functions


def _definitions(nodes: Sequence[Node]) -> Iterator[Function]:
    head: list[Node] = []
    for node in nodes:
        if node.kind != "{":
            head = [] if node.word == ";" else [*head[-40:], node]
            continue
        words = [each.word for each in head]
        calls = [at for at, each in enumerate(head) if each.kind == "(" and at]
        if "namespace" in words[-2:]:
            yield from _definitions(node.children)
        elif "struct" in words[:1] and len(words) > 1:
            yield Function(words[1], head[1].line, [], node.children)
        elif calls and "TORCH_LIBRARY" not in words[calls[-1] - 1]:
            name, parameters = head[calls[-1] - 1], head[calls[-1]]
            yield Function(name.word, name.line, split(parameters.children), node.children)
        head = []


def _read_comments(comments: list[Node], layer: LayerFile) -> None:
    marked = [comment for comment in comments if comment.text.startswith(MARK)]
    if not marked:
        return
    number = re.match(r"\d{0,9}", marked[0].text.removeprefix(MARK))
    layer.format = int(number[0] or 0) if number else 0
    if not 1 <= layer.format <= FORMAT:
        raise InputError(f"{layer.path}: written by a later trueport, in format {layer.format}")
    words: list[str] = []
    for comment in comments:
        text = comment.text.rstrip()
        if text.startswith(EXCLUDED):
            layer.excluded[text.removeprefix(EXCLUDED)] = comment.line
        elif text.startswith(SCHEMA):
            text = text.removeprefix(SCHEMA)
            words = layer.options.setdefault(text.partition("(")[0], [])
            with suppress(InputError):  # a formatter may have wrapped it
                layer.schemas.append(parse_schema(text, layer.at(comment.line)))
        elif text.startswith(OPTION) and is_option(word := text.removeprefix(OPTION)):
            words.append(word)
