"""`expand`: from a design to a case file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from trueport.errors import InputError
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.tensors.dtypes import chosen_dtypes

SEED = 1234  # as in ATK


def expand(
    design: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    plugins: Sequence[str | os.PathLike[str]] = (),
    seed: int = SEED,
    dtype_numbers: int | None = None,
    extra_numbers: int | Literal["all"] | None = None,
    dtypes: Sequence[str] = (),
) -> Report:
    """Expand an ATK design into a case file. The same design and seed give the same bytes.

    The arguments are the options of `trueport cases`; the two numbers replace the design's.
    Raises InputError, and leaves `output` as it was, if the design cannot be used.
    """
    from trueport.cases.designs.model import read_design
    from trueport.cases.designs.writer import Writer

    path, files = Path(design), [os.fspath(each) for each in plugins]
    check_outputs([Path(output)], [path, *map(Path, files)])
    counts = {"dtype_numbers": dtype_numbers, "extra_numbers": extra_numbers}
    for key, count in counts.items():
        if isinstance(count, int) and count < 0:
            raise InputError(f"--{key.replace('_', '-')}: cannot be negative")
    wanted = set(chosen_dtypes(dtypes))
    given = {key: count for key, count in counts.items() if count is not None}
    parsed = read_design(path).model_copy(update=given)
    return Writer(path, parsed, seed).write(Path(output), files, wanted)
