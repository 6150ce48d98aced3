"""Ranges from a range file, or from the scales of a Q/DQ model."""

from contextlib import suppress
from pathlib import Path

from trueport.int8 import formats
from trueport.int8.ranges import Ranges
from trueport.onnx_graph.arguments import require_onnx

_ONNX_START = b"\x08"  # the tag of its first field, and a backspace in text


def read_source(path: Path) -> tuple[str, Ranges]:
    """The name of a file's format, and its ranges."""
    if not _is_model(path):
        return formats.read(path)
    require_onnx("reading the ranges of a model")
    from trueport.int8.qdq.reading import ranges_of_model

    return "a Q/DQ model", ranges_of_model(path)


def _is_model(path: Path) -> bool:
    with suppress(OSError):  # the reader of range files names the cause
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return file.read(1) == _ONNX_START
    return False
