"""Sentences, and pairs of them, from files or from Python."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trueport.errors import InputError
from trueport.onnx_graph.data.text import JSON_SUFFIXES, read_lines, read_records
from trueport.report.text import listed

SUFFIXES = {".txt", *JSON_SUFFIXES}
# The fields in which data sets keep their text. The first that a record has is taken.
_FIELDS = (
    *(("text", "text_pair"), ("sentence1", "sentence2"), ("premise", "hypothesis")),
    *(("question1", "question2"), ("question", "context"), ("question", "sentence")),
    *(("query", "passage"), ("text",), ("sentence",)),
)
_NO_TEXT = {"id", "idx", "label", "url"}


class Sentence(NamedTuple):
    place: str
    texts: tuple[str, ...]  # one, or a pair
    unused: tuple[str, ...] = ()  # the other fields of its record


def is_path(item: Any) -> bool:
    """Whether an item of a list names a file or a folder. Any other string is a sentence."""
    if isinstance(item, str):
        return Path(item).suffix.lower() in SUFFIXES or os.path.isdir(item)  # noqa: PTH112
    return isinstance(item, os.PathLike)


def read_sentences(path: Path) -> Iterator[Sentence]:
    if path.suffix.lower() in JSON_SUFFIXES:
        yield from filter(None, (as_sentence(*each) for each in read_records(path)))
        return
    for number, (place, line) in enumerate(read_lines(path, "a file of sentences")):
        if not number and _names_a_file(line, path.parent):
            raise InputError(f"{place}: names a file, but --tokenizer takes sentences, not paths")
        yield Sentence(place, (line,))


def as_sentence(place: str, record: Any) -> Sentence | None:
    """From a string, two of them, or a mapping that holds them. None if it is blank."""
    unused: tuple[str, ...] = ()
    if isinstance(record, Mapping):
        fields = _text_fields(place, record)
        unused = tuple(key for key in record if key not in fields)
        record = [record[key] or "" for key in fields]
    texts = tuple(record) if isinstance(record, list | tuple) else (record,)
    if len(texts) not in (1, 2) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{place}: --tokenizer takes a sentence or a pair, and this is neither")
    texts = tuple(filter(str.strip, texts))
    return Sentence(place, texts, unused) if texts else None


def _names_a_file(line: str, folder: Path) -> bool:
    return bool(Path(line).suffix) and any(map(os.path.isfile, (folder / line, Path(line))))


def _text_fields(place: str, record: Mapping[str, Any]) -> tuple[str, ...]:
    fitting = {key for key, value in record.items() if isinstance(value, str | None)}
    if known := next((each for each in _FIELDS if fitting.issuperset(each)), None):
        return known
    strings = tuple(key for key in fitting - _NO_TEXT if record[key] is not None)
    if len(strings) != 1:
        raise InputError(
            f"{place}: cannot tell which field is the sentence, of "
            f"{listed([*map(repr, record)]) or 'none'}: give one string as 'text' in each record"
        )
    return strings
