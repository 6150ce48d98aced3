"""`int8 convert`: from one range file to another."""

import math
import os
from pathlib import Path

from trueport.int8 import formats
from trueport.int8.codes.calibrate import CODES
from trueport.int8.ranges import SMALLEST_FULL_RANGE, Ranges
from trueport.int8.sources import read_source
from trueport.onnx_graph.arguments import check_outputs
from trueport.onnx_graph.diagnostics import Diagnostic, build_report
from trueport.onnx_graph.messages import listed
from trueport.report import Report
from trueport.report.model import Status


def read_ranges(path: str | os.PathLike[str]) -> dict[str, float]:
    """The range of each tensor in a range file of any format or a Q/DQ model, in the file's order.

    A range is 127 times the INT8 scale. Raises InputError if the file cannot be used.
    """
    return read_source(Path(path))[1].amax


def convert(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    to: str,
    tensorrt_version: str | None = None,
) -> Report:
    """Write the ranges of `source` to `output` in the format `to`, in the same order.

    `source` is a range file or a Q/DQ model. A cache keeps its header unless `tensorrt_version`
    is given. Raises InputError if a file or an argument cannot be used.
    """
    source, output = Path(source), Path(output)
    header = formats.target_header(to, tensorrt_version)
    check_outputs([output], [source])
    origin, ranges = read_source(source)
    ranges.header = header or ranges.header
    formats.write(ranges, output, to)

    diagnostics = _diagnostics(ranges, origin, to)
    if origin == "ort-text":
        diagnostics.append(CODES.one("unsigned-table", source, "some ranges may be too small"))
    diagnostics.append(formats.written(ranges, output, to, f"from {origin}"))
    statuses: dict[str, Status] = dict.fromkeys(ranges.amax, "passed")
    statuses |= {name: "skipped" for name in ranges.dropped if name not in statuses}
    return build_report(source, statuses, diagnostics)


def _diagnostics(ranges: Ranges, origin: str, to: str) -> list[Diagnostic]:
    entries, diagnostics = ranges.amax.items(), []
    if origin == "tensorrt":
        short = [name for name, amax in entries if 0 < amax < SMALLEST_FULL_RANGE]
        diagnostics += CODES.listing("cut-short", short, "fewer than eight digits for")
    if to != "tensorrt":
        unusable = [name for name, amax in entries if amax in (0, math.inf)]
        message = f"a scale of zero or infinity for {listed(unusable)}"
        diagnostics += CODES.about("unusable-scale", unusable, message)
    message = f"took the larger magnitude of the two ends for {listed(ranges.asymmetric)}"
    diagnostics += CODES.about("made-symmetric", ranges.asymmetric, message)
    message = f"took the largest of several scales for {listed(ranges.conflicting)}"
    diagnostics += CODES.about("unshared-scale", ranges.conflicting, message)
    message = f"left out the weight, per-channel and float encodings: {listed(ranges.dropped)}"
    return diagnostics + CODES.about("dropped-entries", ranges.dropped, message)
