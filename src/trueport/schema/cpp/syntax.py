"""Just enough C++ to follow registrations: tokens, nested by their brackets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trueport.errors import InputError
from trueport.schema.cpp.macros import Macros
from trueport.schema.cpp.tokens import CLOSERS, Node, spell, tokenize

__all__ = ["MAX_DEPTH", "Node", "Source", "flatten", "parse_cpp", "spell", "split"]

MAX_DEPTH = 100


@dataclass
class Source:
    nodes: list[Node] = field(default_factory=list)
    comments: list[Node] = field(default_factory=list)
    # The first bracket with no partner. Both branches of an #ifdef are read, so it can be legal.
    unbalanced: Node | None = None


def parse_cpp(text: str, file: str, keep_includes: bool = False) -> Source:
    """With the file's own macros expanded. An `#include` that is kept is one token."""
    source = Source()
    groups: list[Node] = []
    levels = [source.nodes]
    macros = Macros(file)
    for token in macros.expand(_live_tokens(text, file, source, macros)):
        if token.kind == "include":
            levels[-1] += [token] * keep_includes
        elif token.kind != "sign":
            levels[-1].append(token)
        elif token.text in CLOSERS:
            if len(groups) >= MAX_DEPTH:
                raise InputError(f"{file}:{token.line}: nested more than {MAX_DEPTH} deep")
            levels.append([])
            groups.append(Node(token.text, "", token.line, levels[-1]))
            levels[-2].append(groups[-1])
        elif token.text not in ")]}":
            levels[-1].append(token)
        elif groups and CLOSERS[groups[-1].kind] == token.text:
            groups.pop()
            levels.pop()
        else:
            source.unbalanced = source.unbalanced or token
    source.unbalanced = source.unbalanced or next(reversed(groups), None)
    return source


def _live_tokens(text: str, file: str, source: Source, macros: Macros) -> Iterator[Node]:
    """The tokens outside `#if 0`. Comments go to `source`, and definitions to `macros`."""
    branches: list[bool | None] = []  # None where the condition is not a constant
    for token in tokenize(text):
        if token.kind == "directive":
            _follow(token.text, branches, macros)
            if len(branches) > MAX_DEPTH:
                raise InputError(f"{file}:{token.line}: #if is nested more than {MAX_DEPTH} deep")
            if token.text.lstrip().startswith("include") and False not in branches:
                yield Node("include", "", token.line)
        elif False in branches:
            pass
        elif token.kind == "comment":
            source.comments.append(token)
        else:
            yield token


def _follow(directive: str, branches: list[bool | None], macros: Macros) -> None:
    command, *words = directive.split(maxsplit=2) or [""]
    if command in ("if", "ifdef", "ifndef"):
        is_constant = len(words) == 1 or (len(words) == 2 and words[1].startswith("/"))
        branches.append({"0": False, "1": True}.get(words[0]) if is_constant else None)
    elif command in ("else", "elif") and branches:
        branches[-1] = False if branches[-1] else None
    elif command == "endif" and branches:
        branches.pop()
    elif command == "define" and False not in branches:
        macros.define(directive, is_conditional=None in branches)
    elif command == "undef" and words and False not in branches:
        macros.undefine(words[0])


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
