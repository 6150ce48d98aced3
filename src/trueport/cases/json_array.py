"""Reading a JSON array one item at a time, so that memory does not grow with its length."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

MAX_ITEM_CHARACTERS = 16 << 20

_CHUNK = 1 << 16
_NOT_SPACE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


class MalformedError(Exception):
    """The message starts with the line and column."""


def items(file: TextIO) -> Iterator[Any]:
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
