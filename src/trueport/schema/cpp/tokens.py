"""The tokens of C++ text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

CLOSERS = {"(": ")", "[": "]", "{": "}"}

# The repeats are bounded because the matcher keeps a record of each.
_TOKEN = re.compile(
    r"""(?P<directive>^[ \t]*\#(?:[^\\/\n]+|\\\n|/\*.*?(?:\*/|\Z)|[^\n]){0,65535})
      | (?P<blank>[^\S\n]+|\n|\\\n)
      | (?P<comment>//(?:[^\\\n]+|\\\n?){0,65535}|/\*.*?(?:\*/|\Z))
      | (?P<raw>(?:u8)?R"(?P<fence>[^()\s"]{0,16})\((?P<content>.*?)(?:\)(?P=fence)"|\Z))
      | (?P<string>(?:u8)?"(?:[^"\\\n]+|\\.){0,65535}"?)
      | (?P<number>[0-9][\w.']*|'(?:[^'\\\n]|\\.){1,8}')
      | (?P<name>(?:::)?\w+(?:::\s*\w+)*)
      | (?P<sign>->|&&|\|\||\#\#|[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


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


def tokenize(text: str) -> Iterator[Node]:
    """A comment is one token, and so is a directive, whose text starts after the `#`."""
    line = 1
    for match in _TOKEN.finditer(text):
        kind, spelling = match.lastgroup or "", match[0]
        if kind == "directive":
            yield Node(kind, spelling.replace("\\\n", "").strip()[1:], line)
        elif kind == "comment":
            yield Node(kind, spelling, line)
        elif kind == "raw":
            yield Node("string", match["content"], line)
        elif kind == "string":
            yield Node(kind, _ESCAPE.sub(_unescape, spelling.partition('"')[2][:-1]), line)
        elif kind != "blank":
            yield Node(kind, "".join(spelling.split()), line)
        line += spelling.count("\n")


def _unescape(escape: re.Match[str]) -> str:
    octal, hexadecimal, letter = escape.groups()
    if letter:
        return _ESCAPED.get(letter, letter)
    return chr(int(octal, 8) if octal else int(hexadecimal, 16))


def spell(nodes: Sequence[Node]) -> str:
    """The nodes as one line, with a space only between two words and after a comma."""
    text = ""
    for node in nodes:
        if node.kind in CLOSERS:
            piece = node.kind + spell(node.children) + CLOSERS[node.kind]
        else:
            piece = f'"{node.text}"' if node.kind == "string" else node.text
        joins_words = re.fullmatch(r"\w[\w:]", text[-1:] + piece[:1])
        text += " " + piece if joins_words or text.endswith(",") else piece
    return text
