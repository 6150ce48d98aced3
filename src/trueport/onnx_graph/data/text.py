"""Reading a file of text as lines or as JSON."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trueport.errors import InputError, describe, reading
from trueport.report.files import read_within

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
MAX_TEXT_BYTES = 256 << 20
MAX_JSON_BYTES = 1 << 30  # it may hold images
# Unlike str.splitlines, this leaves a sentence with a form feed or U+2028 whole.
_LINE = re.compile(r"[^\r\n]*\r?\n?")


def read_text(path: Path, most: int, kind: str) -> str:
    with reading(path):
        content = read_within(path, most, kind)
        try:
            return content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            raise InputError(f"byte {error.start} is not Unicode: save the file as UTF-8") from None


def read_lines(path: Path, kind: str) -> Iterator[tuple[str, str]]:
    """The place and the content of each line that is not blank."""
    for number, found in enumerate(_LINE.finditer(read_text(path, MAX_TEXT_BYTES, kind)), 1):
        if line := found[0].strip():
            yield f"{path}: line {number}", line


def read_json(path: Path) -> Any:
    return _parsed(str(path), read_text(path, MAX_JSON_BYTES, "JSON data"))


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """The place and the value of each line of JSON Lines, or of each item of a JSON list."""
    if path.suffix.lower() != ".json":
        for place, line in read_lines(path, "JSON Lines"):
            yield place, _parsed(place, line)
    elif isinstance(document := read_json(path), list):
        yield from ((f"{path}: item {number}", item) for number, item in enumerate(document))
    else:
        yield str(path), document


def _parsed(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; name a file with a record on each line .jsonl" * ("Extra data" in str(error))
        raise InputError(f"{place}: not JSON ({describe(error)}){hint}") from None
