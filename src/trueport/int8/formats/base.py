"""What a format is, and a file's content, freed from the Markdown that it was pasted into."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from trueport.errors import InputError
from trueport.int8.ranges import Ranges

T = TypeVar("T")

_FENCE = re.compile(r"(`{3,}(?!`)|~~~)[^`]*")
_TABLE_RULE = re.compile(r"\|[\s:|]*-[\s:|-]*")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_ESCAPED = re.compile(r"\\([\\`*_{}\[\]()#+\-.!|<>~])")


@dataclass(frozen=True)
class Source:
    """A JSON object, or else the lines that hold something, by their number in the file."""

    document: dict[str, Any]
    lines: dict[int, str]

    @classmethod
    def parse(cls, text: str) -> "Source":
        lines = _unfenced(dict(enumerate(map(str.strip, re.split(r"\r{0,8}\n|\r", text)), 1)))
        start = next((number for number, line in lines.items() if line), None)
        if start and lines[start].startswith(("{", "// ", "/*")):  # JSON, be it with a comment
            return cls(_json("\n" * (start - 1) + "\n".join(lines.values()).lstrip()), {})
        return cls({}, {number: line for number, line in _untabled(lines) if line})


def validated(shape: TypeAdapter[T], value: object) -> T:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(": ".join([*map(str, first["loc"]), first["msg"]])) from None


def line_name(name: str) -> str:
    """A tensor's name for a format of lines, which has no quoting."""
    if name != name.strip() or not name.isprintable() or not name:
        raise InputError(f"the name {name!r} cannot stand in a line of text: use a JSON format")
    return name


def shortened(line: str) -> str:
    return repr(line if len(line) <= 100 else f"{line[:60]} ... {line[-30:]}")


def _unfenced(lines: dict[int, str]) -> dict[int, str]:
    fences = [number for number, line in lines.items() if _FENCE.fullmatch(line)]
    if len(fences) > 2:
        raise InputError(f"line {fences[2]}: a second code block: keep only the one with ranges")
    if len(fences) == 2:
        return {number: lines[number] for number in range(fences[0] + 1, fences[1])}
    return lines | dict.fromkeys(fences, "")


def _untabled(lines: dict[int, str]) -> Iterator[tuple[int, str]]:
    for number, line in lines.items():
        if not line.startswith("|"):
            yield number, line
        elif not _TABLE_RULE.fullmatch(line):
            cells = [_ESCAPED.sub(r"\1", cell).strip(" `\t") for cell in _CELL_EDGE.split(line)]
            row = ": ".join(cell.removesuffix(":") for cell in cells if cell)
            # Markdown makes a heading of the first row, be it data or the columns' titles.
            is_heading = _TABLE_RULE.fullmatch(lines.get(number + 1, ""))
            if not is_heading or re.search(r"^TRT-|^\d|\d[a-f]*$", row):
                yield number, row


def _json(text: str) -> dict[str, Any]:
    try:
        document: dict[str, Any] = json.loads(text, object_pairs_hook=_unique, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    return document


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value and members[key] != value:
            raise InputError(f"{key!r} stands twice, with different values")
    return members


@dataclass(frozen=True, kw_only=True)
class Format:
    """One kind of range file. `read` and `write` raise InputError."""

    recognise: Callable[[Source], bool]
    read: Callable[[Source], Ranges]
    write: Callable[[Ranges], str]
