"""Reading an ATK case file. Every refusal names the file, the case and the field."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from trueport.cases.model import Case
from trueport.errors import InputError

MAX_ITEM_CHARACTERS = 16 << 20
_CHUNK = 1 << 16
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


def read_cases(path: Path) -> Iterator[Case]:
    place = ""
    try:
        with path.open("rb") as binary:
            text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)))
            for position, written in enumerate(array_items(text)):
                case = validate_case(path, position, written)
                place = f"after case {case.id}: "
                yield case
    except MalformedError as error:
        raise InputError(f"{path}: {place}{error}") from None
    except UnicodeError:
        raise InputError(f"{path}: not Unicode text; save it as UTF-8 JSON") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def validate_case(path: Path, position: int, written: Any) -> Case:
    try:
        return Case.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        has_id = isinstance(written, dict) and isinstance(written.get("id"), int)
        case = f"case {written['id']}" if has_id else f"item {position + 1}"
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            problem = "missing"
        elif first["type"] != "value_error":
            problem += f", not {json.dumps(first['input'])[:40]}"
        parts = [str(path), case, _field(first["loc"], written), problem]
        raise InputError(": ".join(filter(None, parts))) from None


def _field(location: tuple[int | str, ...], written: Any) -> str:
    """A validation error's location as it stands in the file, such as `inputs[0].dtype`."""
    field = ""
    for step in location:
        if isinstance(step, int) and isinstance(written, list):
            field, written = f"{field}[{step}]", written[step] if step < len(written) else None
        elif isinstance(step, str) and isinstance(written, dict) and step != "members":
            field, written = f"{field}.{step}", written.get(step)
    return field.lstrip(".")


class MalformedError(Exception):
    """The message starts with the line and column."""


def array_items(file: TextIO) -> Iterator[Any]:
    """A JSON array's, one at a time, so that memory does not grow with its length."""
    window = _Window(file)
    window.expect("[", "a case file is a JSON array, so it starts with [")
    if window.peek() != "]":
        yield window.value()
        while window.peek() == ",":
            window.position += 1
            yield window.value()
    window.expect("]", "expected , or ]")
    if window.peek():
        raise window.error("more text follows the closing ]")


class _Window:
    """The part of the file that has been read and not yet used."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.text = ""
        self.position = 0
        self.line = self.column = 1  # of the first character of `text`

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self.text, self.position)):
            self.position = len(self.text)
            if not self._read_more():
                return ""
        self.position = found.start()
        return found.group()

    def expect(self, character: str, otherwise: str) -> None:
        if (found := self.peek()) != character:
            raise self.error(otherwise if found else "the file is empty or cut off")
        self.position += 1

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self.position = _DECODER.raw_decode(self.text, self.position)
                return value
            except json.JSONDecodeError as error:
                # A fault within a token's length of the end may be only the window's edge.
                at_edge = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if at_edge and len(self.text) - self.position > MAX_ITEM_CHARACTERS:
                    raise self.error(f"a case is over {MAX_ITEM_CHARACTERS >> 20} MiB") from None
                if at_edge and self._read_more():
                    continue
                self.position = error.pos
                cut_off = at_edge and not self.text.rstrip().endswith("]")
                raise self.error("the file is cut off" if cut_off else error.msg) from None
            except RecursionError:
                raise self.error("nested too deeply") from None
            except ValueError:
                raise self.error("a number has too many digits") from None

    def error(self, message: str) -> MalformedError:
        line, column = self._place()
        return MalformedError(f"line {line}, column {column}: {message}")

    def _place(self) -> tuple[int, int]:
        if lines := self.text.count("\n", 0, self.position):
            return self.line + lines, self.position - self.text.rfind("\n", 0, self.position)
        return self.line, self.column + self.position

    def _read_more(self) -> bool:
        # Doubling keeps the repeated parsing of a long item linear.
        if more := self.file.read(max(_CHUNK, len(self.text) - self.position)):
            self.line, self.column = self._place()
            self.text, self.position = self.text[self.position :] + more, 0
        return bool(more)
