"""`int8 convert`: from one range file to another."""

import math
from collections.abc import Iterator
from pathlib import Path

from trueport.int8 import formats
from trueport.int8.codes.calibrate import CODES
from trueport.int8.ranges import SMALLEST_FULL_RANGE, Ranges
from trueport.onnx_graph.arguments import PathLike
from trueport.onnx_graph.diagnostics import Diagnostic, build_report, statuses_of
from trueport.report import Report
from trueport.report.destinations import check_outputs


def read_ranges(path: PathLike) -> dict[str, float]:
    """The range of each tensor in a range file of any format or a Q/DQ model, in the file's order.

    A range is 127 times the INT8 scale. Raises InputError if the file cannot be used.
    """
    return formats.read(Path(path))[1].amax


def convert(
    source: PathLike, output: PathLike, *, to: str, tensorrt_version: str | None = None
) -> Report:
    """Write the ranges of `source` to `output` in the format `to`, in the same order.

    `source` is a range file or a Q/DQ model. A cache keeps its header unless `tensorrt_version`
    is given. Raises InputError if a file or an argument cannot be used.
    """
    source, output = Path(source), Path(output)
    header = formats.target_header(to, tensorrt_version)
    check_outputs([output], [source])
    origin, ranges = formats.read(source)
    ranges.header = header or ranges.header
    written = formats.write(ranges, output, to, f"from {origin}")
    found = [*_losses(ranges, origin, to)]
    if origin == "ort-text":
        found.append(CODES.one("unsigned-table", source, "some ranges may be too small"))
    skipped = [name for name in ranges.dropped if name not in ranges.amax]
    return build_report(source, statuses_of(ranges.amax, found, skipped), [*found, written])


def _losses(ranges: Ranges, origin: str, to: str) -> Iterator[Diagnostic]:
    if origin == "tensorrt":
        short = [name for name, amax in ranges.amax.items() if 0 < amax < SMALLEST_FULL_RANGE]
        yield from CODES.listing("cut-short", short, "fewer than eight digits for")
    if to != "tensorrt":
        unusable = [name for name, amax in ranges.amax.items() if amax in (0, math.inf)]
        yield from CODES.listing("unusable-scale", unusable, "a scale of zero or infinity for")
    for kind, names, lead in (
        ("made-symmetric", ranges.asymmetric, "took the larger magnitude of the two ends for"),
        ("unshared-scale", ranges.conflicting, "took the largest of several scales for"),
        (
            "dropped-entries",
            ranges.dropped,
            "left out the weight, per-channel, block and float encodings:",
        ),
    ):
        yield from CODES.listing(kind, names, lead)
