"""Just enough C++ to follow registrations: tokens, nested by their brackets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trueport.errors import InputError

MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<directive>^[ \t]*\#(?:\\\n|/\*.*?(?:\*/|\Z)|[^\n])*+)
      | (?P<blank>[^\S\n]+|\n|\\\n)
      | (?P<comment>//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z))
      | (?P<raw>(?:u8)?R"(?P<fence>[^()\s"]{0,16})\((?P<content>.*?)(?:\)(?P=fence)"|\Z))
      | (?P<string>(?:u8)?"(?:[^"\\\n]|\\.)*+"?)
      | (?P<number>[0-9][\w.']*|'(?:[^'\\\n]|\\.){1,8}')
      | (?P<name>(?:::)?\w+(?:::\s*\w+)*)
      | (?P<sign>->|&&|\|\||[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Node(NamedTuple):
    """A token, or a pair of brackets with what is in them: then `kind` is the opening one.

    A qualified name is one token. The `text` of a string is its value.
    """

    kind: str
    text: str
    line: int
    children: Sequence["Node"] = ()

    @property
    def word(self) -> str:
        """A name without its namespaces, a number or a sign. Empty for anything else."""
        return "" if self.kind == "string" else self.text.rpartition("::")[2]


@dataclass
class Source:
    nodes: list[Node] = field(default_factory=list)
    comments: list[Node] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)
    strings: dict[str, str | None] = field(default_factory=dict)  # of macros, once they are used
    # The first bracket with no partner. Both branches of an #ifdef are read, so it can be legal.
    unbalanced: Node | None = None


def parse_cpp(text: str, file: str) -> Source:
    source = Source()
    groups: list[Node] = []
    levels = [source.nodes]
    for token in _live_tokens(text, file, source):
        if token.kind != "sign":
            levels[-1].append(token)
        elif token.text in _CLOSERS:
            if len(groups) >= MAX_DEPTH:
                raise InputError(f"{file}:{token.line}: nested more than {MAX_DEPTH} deep")
            levels.append([])
            groups.append(Node(token.text, "", token.line, levels[-1]))
            levels[-2].append(groups[-1])
        elif token.text not in ")]}":
            levels[-1].append(token)
        elif groups and _CLOSERS[groups[-1].kind] == token.text:
            groups.pop()
            levels.pop()
        else:
            source.unbalanced = source.unbalanced or token
    source.unbalanced = source.unbalanced or next(reversed(groups), None)
    return source


def _live_tokens(text: str, file: str, source: Source) -> Iterator[Node]:
    """The tokens outside `#if 0`. Comments and macros go to `source`."""
    line = 1
    branches: list[bool | None] = []  # None where the condition is not a constant
    for match in _TOKEN.finditer(text):
        kind, spelling = match.lastgroup or "", match[0]
        if kind == "directive":
            _follow(spelling, branches, source.macros)
            if len(branches) > MAX_DEPTH:
                raise InputError(f"{file}:{line}: #if is nested more than {MAX_DEPTH} deep")
        elif kind == "blank" or False in branches:
            pass
        elif kind == "comment":
            source.comments.append(Node(kind, spelling, line))
        elif kind == "raw":
            yield Node("string", match["content"], line)
        elif kind == "string":
            yield Node(kind, _ESCAPE.sub(_unescape, spelling.partition('"')[2][:-1]), line)
        else:
            yield Node(kind, "".join(spelling.split()), line)
        line += spelling.count("\n")


def _follow(directive: str, branches: list[bool | None], macros: dict[str, str]) -> None:
    command, *words = directive.replace("\\\n", " ").strip()[1:].split(maxsplit=2) or [""]
    if command in ("if", "ifdef", "ifndef"):
        is_constant = len(words) == 1 or (len(words) == 2 and words[1].startswith("/"))
        branches.append({"0": False, "1": True}.get(words[0]) if is_constant else None)
    elif command in ("else", "elif") and branches:
        branches[-1] = False if branches[-1] else None
    elif command == "endif" and branches:
        branches.pop()
    elif command == "define" and len(words) == 2 and False not in branches:
        macros[words[0]] = words[1]


def _unescape(escape: re.Match[str]) -> str:
    octal, hexadecimal, letter = escape.groups()
    if letter:
        return _ESCAPED.get(letter, letter)
    return chr(int(octal, 8) if octal else int(hexadecimal, 16))


def split(nodes: Sequence[Node], separator: str = ",") -> list[list[Node]]:
    """Split at a sign, except in what looks like the arguments of a template."""
    parts: list[list[Node]] = [[]]
    closing = sum(node.word == ">" for node in nodes)
    depth = 0
    for node in nodes:
        if node.word == "<" and depth < closing:
            depth += 1
        elif node.word == ">":
            depth, closing = max(0, depth - 1), closing - 1
        if node.word == separator and not depth:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts if nodes else []


def flatten(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.children:
            yield from flatten(node.children)


def spell(nodes: Sequence[Node]) -> str:
    """The nodes as one line, with a space only between two words and after a comma."""
    text = ""
    for node in nodes:
        if node.kind in _CLOSERS:
            piece = node.kind + spell(node.children) + _CLOSERS[node.kind]
        else:
            piece = f'"{node.text}"' if node.kind == "string" else node.text
        joins_words = re.fullmatch(r"\w[\w:]", text[-1:] + piece[:1])
        text += " " + piece if joins_words or text.endswith(",") else piece
    return text
