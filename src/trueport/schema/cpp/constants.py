"""The strings and tags of a C++ file that are known without running it."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trueport.schema.cpp.syntax import Node, flatten, split

_LONGEST = 1 << 16
_WRAPPERS = {"TORCH_SELECTIVE_SCHEMA", "TORCH_SELECTIVE_NAME", "schema", "string", "string_view"}
_JOINERS = {"str", "StrCat"}
_READERS = {"c_str", "data"}


@dataclass(frozen=True)
class Value:
    """At most one field is set."""

    text: str | None = None
    digits: str | None = None
    tags: frozenset[str] = frozenset()


class Scope:
    def __init__(self, changing: frozenset[str], values: ChainMap[str, Value] | None = None):
        self._changing = changing
        self._values = ChainMap[str, Value]() if values is None else values

    def inner(self) -> "Scope":
        return Scope(self._changing, self._values.new_child())

    def bind(self, name: str, value: Value) -> None:
        self._values[name] = Value() if name in self._changing else value

    def declare(self, statement: Sequence[Node]) -> None:
        """Learn from `TYPE name = value`, `TYPE name[] = value` or `TYPE name(value)`."""
        words = [node.word for node in statement]
        if "=" in words:
            at = words.index("=")
            head, value = [each for each in statement[:at] if each.kind != "["], statement[at + 1 :]
        else:
            head, value = list(statement[:-1]), statement[-1:]
        if _ends_in_declaration(head):
            self.bind(head[-1].word, self.value(value))

    def value(self, nodes: Sequence[Node]) -> Value:
        if len(nodes) == 1 and nodes[0].kind == "name" and nodes[0].word in self._values:
            return self._values[nodes[0].word]
        if len(nodes) == 1 and nodes[0].text.isdecimal() and nodes[0].kind == "number":
            return Value(digits=nodes[0].text)
        return Value(text=self.text(nodes), tags=self.tags(nodes))

    def tags(self, nodes: Sequence[Node]) -> frozenset[str]:
        names = [node for node in flatten(nodes) if node.kind == "name"]
        held = (tag for node in names for tag in self._values.get(node.word, Value()).tags)
        return frozenset(held).union(node.word for node in names if "Tag::" in node.text)

    def text(self, nodes: Sequence[Node]) -> str | None:
        """None if the string is not a constant."""
        return _join(self._term(term) for term in split(nodes, "+")) if nodes else None

    def _term(self, nodes: Sequence[Node]) -> str | None:
        if len(nodes) > 3 and nodes[-3].word == "." and nodes[-2].word in _READERS:
            nodes = nodes[:-3]
        kinds = [node.kind for node in nodes]
        if kinds[-2:] == ["string", "name"] and nodes[-1].text in ("s", "sv"):
            nodes, kinds = nodes[:-1], kinds[:-1]
        if set(kinds) == {"string"}:
            return _join(node.text for node in nodes)
        if kinds == ["name"]:
            return self._values.get(nodes[0].word, Value()).text
        if kinds in (["("], ["{"]):
            return self.text(nodes[0].children)
        if kinds in (["name", "("], ["name", "{"]):
            return self._call(nodes[0].word, split(nodes[1].children))
        return None

    def _call(self, function: str, arguments: list[list[Node]]) -> str | None:
        if function in _WRAPPERS and (len(arguments) == 1 or (arguments and function == "schema")):
            return self.text(arguments[0])
        if function in _JOINERS or function == "to_string":
            return _join(each.digits or each.text for each in map(self.value, arguments))
        return None


def changing_names(nodes: Sequence[Node]) -> Iterator[str]:
    """The variables that may be given another value, anywhere in the file."""
    words = ["", "", *(node.word for node in nodes), "", ""]
    for at, node in enumerate(nodes):
        if node.children:
            yield from changing_names(node.children)
        elif node.kind == "name":
            before, (first, second) = "".join(words[at : at + 2]), words[at + 3 : at + 5]
            is_assigned = first == "=" and not _ends_in_declaration(nodes[max(0, at - 1) : at + 1])
            is_updated = first + second in ("+=", "-=", "*=", "/=", "++", "--")
            is_edited = first == "." and second not in _READERS
            if is_assigned or is_updated or is_edited or first == ":" or before in ("++", "--"):
                yield node.word


def _ends_in_declaration(nodes: Sequence[Node]) -> bool:
    if len(nodes) < 2 or nodes[-1].kind != "name" or nodes[-2].word in ("else", "do", "return"):
        return False
    return nodes[-2].kind == "name" or nodes[-2].word in ("*", "&", ">")


def _join(pieces: Iterator[str | None]) -> str | None:
    text = ""
    for piece in pieces:
        if piece is None or len(text) + len(piece) > _LONGEST:
            return None
        text += piece
    return text
