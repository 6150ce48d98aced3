"""Range files: the table of formats, and the one reader and writer."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from trueport.errors import InputError, reading
from trueport.int8.codes.calibrate import CODES
from trueport.int8.formats import aimet, dynamic_range, ort_json, ort_text, tensorrt
from trueport.int8.formats.base import Format, Source, shortened
from trueport.int8.ranges import Ranges
from trueport.int8.targets.tensorrt import CACHE_LABEL
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import check_choice
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.destinations import MODEL, Kind
from trueport.report.files import read_within, replacing
from trueport.report.text import counted

# A file belongs to the first format that recognises it.
FORMATS: dict[str, Format] = {
    "tensorrt": tensorrt.FORMAT,
    "ort-text": ort_text.FORMAT,
    "aimet": aimet.FORMAT,
    "ort-json": ort_json.FORMAT,
    "dynamic-range": dynamic_range.FORMAT,
}
MAX_BYTES = 256 << 20
MAX_LINES = 4_000_000
MAX_NAME = 10_000


def read(path: Path) -> tuple[str, Ranges]:
    """The name of a file's format, and its ranges. It may be a Q/DQ model."""
    if _is_model(path):
        require_onnx("reading the ranges of a model")
        from trueport.int8.qdq.reading import ranges_of_model

        return "a Q/DQ model", ranges_of_model(path)
    with reading(path):
        source = Source.parse(_text(path))
        if not source.document and not source.lines:
            raise InputError("holds no ranges")
        name = next((name for name, each in FORMATS.items() if each.recognise(source)), None)
        if name is None:
            raise InputError(f"not a range file of a known format ({', '.join(FORMATS)})")
        ranges = FORMATS[name].read(source)
        if not ranges.amax:
            raise InputError("holds no range of an activation")
        if len(longest := max(ranges.amax, key=len)) > MAX_NAME:
            raise InputError(f"the name {shortened(longest)} has over {MAX_NAME:,} characters")
    return name, ranges


def write(ranges: Ranges, path: Path, to: str, origin: str) -> Diagnostic:
    text = FORMATS[to].write(ranges)
    with replacing(path) as file:
        file.write(text)
    kind, message = "written", f"{counted(len(ranges.amax), 'range')} {origin}, as {to}"
    if to == "tensorrt":
        message += f" with the header {ranges.header or tensorrt.DEFAULT_HEADER}"
        if ranges.header is None:
            kind = "written/version"
        elif not ranges.header.endswith(CACHE_LABEL):
            kind = "written/label"
    return CODES.one(kind, path, message)


def check_names(names: Iterable[str], to: str) -> None:
    """Refuses those that the format cannot hold."""
    FORMATS[to].write(Ranges(amax=dict.fromkeys(names, 1.0)))


def target_header(to: str, tensorrt_version: str | None) -> str | None:
    """Check the options that choose what is written, and give the header that they ask for."""
    check_choice("to", to, FORMATS)
    if tensorrt_version is not None and to != "tensorrt":
        raise InputError(f"--tensorrt-version: the format {to} has no such version")
    return None if tensorrt_version is None else tensorrt.header_for(tensorrt_version)


def _is_model(path: Path) -> bool:
    with suppress(OSError):  # reading it as text names the cause
        return path.is_file() and MODEL.recognises(path)  # a pipe can be read only once
    return False


def _holds_ranges(path: Path) -> bool:
    """By its form alone, so that a damaged cache can be made again."""
    with suppress(InputError):
        source = Source.parse(_text(path))
        return any(each.recognise(source) for each in FORMATS.values())
    return False


RANGES = Kind("a range file", _holds_ranges)


def _text(path: Path) -> str:
    content = read_within(path, MAX_BYTES, "a range file")
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_LINES:
        raise InputError(f"longer than {MAX_LINES:,} lines, the limit for a range file")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"not a range file: byte {error.start} is not Unicode text") from None
