"""`int8 quantize`: from a float model and ranges to a Q/DQ model."""

import os
from collections.abc import Sequence
from pathlib import Path

from trueport.int8.extras import require_onnx
from trueport.report import Report


def quantize(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    ranges: str | os.PathLike[str],
    exclude: str | Sequence[str] = (),
    force: bool = False,
) -> Report:
    """Write `model` to `output` with the Q/DQ nodes that TensorRT needs for INT8.

    `ranges` is a range file of any format. `exclude` holds names or shell patterns of layers, or
    of their inputs or outputs, that are to stay in float. Nothing is written if the ranges are
    of another model or export, unless `force` is set, or if no layer can be quantized. Raises
    InputError if a file or an argument cannot be used.
    """
    require_onnx("int8 quantize")
    from trueport.int8.migration import migrate

    patterns = [exclude] if isinstance(exclude, str) else exclude
    return migrate(Path(model), Path(ranges), Path(output), patterns, force)
