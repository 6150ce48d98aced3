"""Triton's intermediate code as plain objects, read from MLIR's generic text."""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...] = ()
    element: str = ""  # as MLIR spells it, or "ptr"
    pointee: str = ""
    source: "Op | None" = None  # None for the argument of a block


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[Value] = field(default_factory=list)
    ops: list["Op"] = field(default_factory=list)

    def walk(self) -> Iterator["Op"]:
        for op in self.ops:
            yield from op.walk()


@dataclass(eq=False)
class Op:
    name: str
    operands: list[Value]
    attributes: dict[str, str]
    successors: list[str]
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    place: str = ""  # as in "kernel.py:12"

    def walk(self) -> Iterator["Op"]:
        yield self
        for region in self.regions:
            for block in region:
                yield from block.walk()

    def number(self, name: str) -> int:
        return int(self.attributes[name])

    def numbers(self, name: str) -> list[int]:
        return [int(each) for each in re.findall(r"\d+", self.attributes[name].partition(":")[2])]

    def text(self, name: str) -> str:
        return _unescaped(self.attributes[name].removeprefix("@").strip('"'))


_OP = re.compile(r'(?:(%[^"]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_ATTRIBUTE = re.compile(r'(\w+) = (@?"[^"]*"|(?:array|dense)<[^>]*>|[^,} ]+)')
_ENDING = re.compile(r".* : \(.*?\) -> (.*?) loc\((.*)\)$")
_TYPE = r"(?:tensor<((?:\d+x)*))?(?:!tt\.ptr<(\w+)[^>]*>|([\w!.]+))>?"
_ARGUMENT = re.compile(rf"(%[^\s:]+): {_TYPE}")
_POSITION = re.compile(r'"([^"]*)":(\d+):\d+|(#loc\d*)')


def parse(text: str, library: str) -> dict[str, Op]:
    """The functions by name, the kernel first. Places in the folder `library` are passed over."""
    functions = _Reader(text, library).module().regions[0][0].ops
    functions.sort(key=lambda each: each.text("sym_visibility") != "public")
    return {each.text("sym_name"): each for each in functions if each.regions[0][0].ops}


class _Reader:
    def __init__(self, text: str, library: str) -> None:
        lines = [line.strip() for line in text.split("\n")]
        self.aliases = dict(line.split(" = ", 1) for line in lines if line.startswith("#"))
        self.lines = (line for line in lines if line and not line.startswith("#"))
        self.library = library
        self.scope: ChainMap[str, Value] = ChainMap()
        self.awaited: dict[str, Value] = {}  # used in a block that is printed before their own

    def module(self) -> Op:
        return self.op(next(self.lines))

    def op(self, line: str) -> Op:
        results, name, operands, successors, rest = _matched(_OP, line).groups("")
        op = Op(
            name,
            [self.used(each) for each in operands.split(", ") if each],
            dict(_ATTRIBUTE.findall(rest)),
            re.findall(r"\^\w+", successors),
        )
        while rest.endswith("{"):
            region, rest = self.region()
            op.regions.append(region)
        types, location = _matched(_ENDING, rest).groups()
        names = [each for group in results.split(", ") if group for each in _members(group)]
        for each, kind in zip(names, re.findall(_TYPE, types), strict=True):
            op.results.append(self.defined(each, *kind))
            op.results[-1].source = op
        op.place = self.place(location)
        return op

    def region(self) -> tuple[list[Block], str]:
        """Its blocks, and the line that closes it."""
        blocks: list[Block] = []
        self.scope = self.scope.new_child()
        while not (line := next(self.lines)).startswith("}"):
            if line.startswith("^"):
                arguments = [self.defined(*each) for each in _ARGUMENT.findall(line)]
                blocks.append(Block(re.split(r"[(:]", line)[0], arguments))
            else:
                blocks = blocks or [Block()]
                blocks[-1].ops.append(self.op(line))
        self.scope = self.scope.parents
        return blocks, line

    def used(self, name: str) -> Value:
        return self.scope.get(name) or self.awaited.setdefault(name, Value())

    def defined(self, name: str, sides: str, pointee: str, element: str) -> Value:
        value = self.scope[name] = self.awaited.pop(name, Value())
        value.shape = tuple(int(side) for side in sides.split("x") if side)
        value.element, value.pointee = element or "ptr", pointee
        return value

    def place(self, location: str) -> str:
        """The innermost line that the kernel's author wrote."""
        for file, line, alias in _POSITION.findall(location):
            if alias and (found := self.place(self.aliases[alias])):
                return found
            if file and not (path := _unescaped(file)).startswith(self.library):
                return f"{PurePath(path).name}:{line}"
        return ""


def _matched(pattern: re.Pattern[str], line: str) -> re.Match[str]:
    if found := pattern.match(line):
        return found
    raise ValueError(f"cannot read this line of Triton's intermediate code: {line[:200]}")


def _members(group: str) -> list[str]:
    name, _, count = group.partition(":")
    return [f"{name}#{index}" for index in range(int(count))] if count else [name]


def _unescaped(text: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return found[1] if found[1] == b"\\" else bytes([int(found[1], 16)])

    return re.sub(rb"\\(\\|[0-9A-F]{2})", byte, text.encode()).decode(errors="replace")
