"""`int8 quantize`: from a float model, and data, ranges or a recipe, to a Q/DQ model."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from trueport.errors import InputError
from trueport.int8.targets import DEFAULT_TARGET
from trueport.int8.tuning.options import Options
from trueport.onnx_graph.arguments import require_onnx
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.report import Report

PathLike = str | os.PathLike[str]

_WITH_RANGES = ("--exclude", "--force")


def quantize(
    model: PathLike,
    output: PathLike,
    *,
    data: PathLike | Iterable[Any] | None = None,
    ranges: PathLike | None = None,
    recipe: PathLike | None = None,
    preprocess: str | Preprocess | None = None,
    target: str | None = None,
    effort: str | None = None,
    fp16: bool = False,
    min_cosine: float | None = None,
    min_int8_share: float | None = None,
    metric: str | Callable[[dict[str, Any], dict[str, Any]], float] | None = None,
    min_score: float | None = None,
    exclude: str | Sequence[str] = (),
    force: bool = False,
    limit: int | None = None,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write `model` to `output` with Q/DQ nodes for INT8, from one of three sources.

    With `data`, as `calibrate` takes it, each choice is measured, and saved as a recipe beside
    `output`. `metric` may be a function of the float and the quantized outputs of a batch, by
    name, that gives 1 if they agree and less if not. `recipe` replays such a file. `ranges` is a
    range file of any format; nothing is written if it is of another model or export, unless
    `force` is set. `exclude` holds names or shell patterns of layers, or of their inputs or
    outputs, that are to stay in float. The other arguments are the options of `trueport int8
    quantize`. Raises InputError if a file or an argument cannot be used.
    """
    if sum(each is not None for each in (data, ranges, recipe)) != 1:
        raise InputError("pass one of --data, --ranges and --recipe")
    patterns = [exclude] if isinstance(exclude, str) else exclude
    given = {
        "--preprocess": preprocess,
        "--target": None if ranges is not None and target == DEFAULT_TARGET.name else target,
        "--effort": effort,
        "--fp16": fp16 or None,
        "--min-cosine": min_cosine,
        "--min-int8-share": min_int8_share,
        "--metric": metric,
        "--min-score": min_score,
        "--exclude": patterns or None,
        "--force": force or None,
        "--limit": limit,
        "--jobs": jobs,
    }
    for flag in (flag for flag, value in given.items() if value is not None):
        if recipe is not None:
            raise InputError(f"{flag}: a recipe holds every choice: edit it, or pass --data")
        if ranges is not None and flag not in _WITH_RANGES:
            raise InputError(f"{flag}: needs --data, not --ranges")
    if data is not None and force:
        raise InputError("--force: is for --ranges")
    options = Options(
        Preprocess(preprocess) if isinstance(preprocess, str) else preprocess,
        target or DEFAULT_TARGET.name,
        effort or "standard",
        fp16,
        metric,
        min_cosine,
        min_score,
        min_int8_share,
        patterns,
        limit,
        jobs,
        progress,
    )
    require_onnx("int8 quantize")
    if ranges is not None:
        from trueport.int8.migration import migrate

        return migrate(Path(model), Path(ranges), Path(output), patterns, force)
    if recipe is not None:
        from trueport.int8.tuning.replay import replay

        return replay(Path(model), Path(recipe), Path(output))
    try:
        from trueport.int8.tuning.tuner import tune

        return tune(Path(model), data, Path(output), options)
    except KeyboardInterrupt:
        return Report(interrupted=True)
