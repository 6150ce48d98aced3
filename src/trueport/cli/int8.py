"""`trueport int8`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from trueport.cli import int8_options as shared
from trueport.cli.int8_options import option
from trueport.cli.int8_quantize import quantize_command
from trueport.cli.int8_review import audit_command, compare_command, diff_command, lint_command
from trueport.cli.options import Ray
from trueport.cli.output import Delivery, reporting
from trueport.cli.progress import progress_display

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Calibrate, audit and quantize ONNX models for INT8.",
)


@app.callback()
def _spare_the_collector() -> None:
    # Python would spend a second on the libraries' objects, as they load and as it exits.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


_FORMATS = "tensorrt, ort-json, ort-text, dynamic-range or aimet."
VersionOption = Annotated[
    str | None,
    option("VERSION", "The TensorRT that will read the cache, such as 8.6.1, or a whole header."),
]


@app.command("calibrate")
@reporting
def calibrate_command(
    delivery: Delivery,
    model: shared.Model,
    data: shared.Data = None,
    output: Annotated[Path | None, option("CACHE", "The file to write.", "-o", "--output")] = None,
    preprocess: shared.Preset = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    bgr: shared.Bgr = False,
    resize: shared.Resize = None,
    layout: shared.Layout = None,
    method: Annotated[
        str, option("NAME", "mse, minmax, percentile, entropy, or tensorrt for TensorRT's scales.")
    ] = "mse",
    percentile: Annotated[
        float | None, option("PERCENT", "For --method percentile. Default: 99.999.")
    ] = None,
    batch: shared.Batch = None,
    limit: shared.Limit = None,
    exclude: Annotated[
        list[str] | None,
        option("TENSOR", "Leave out a name or a pattern, to keep its layers in float. Repeatable."),
    ] = None,
    to: Annotated[str, option("FORMAT", _FORMATS)] = "tensorrt",
    tensorrt_version: VersionOption = None,
    statistics: Annotated[
        list[Path] | None, option("FILE", "Use saved statistics. Repeat it to merge shards.")
    ] = None,
    save_statistics: Annotated[
        Path | None, option("FILE", "Save the statistics, for another method or a merge.")
    ] = None,
    provider: shared.Provider = "cpu",
    jobs: shared.Jobs = None,
    ray: Ray = None,
) -> None:
    """Write a TensorRT calibration cache, with no GPU.

    The exit status is 0 if it was written, 1 if the model computes NaN or infinity, and 2 if the
    input cannot be used.
    """
    from trueport.int8 import calibrate

    files = [model, *(data or ()), *(statistics or ()), *filter(None, (output, save_statistics))]
    delivery.check(files)
    with progress_display() as progress:
        report = calibrate(
            model,
            data or None,
            output,
            preprocess=shared.preprocessing(preprocess, size, mean, std, bgr, resize, layout),
            method=method,
            percentile=percentile,
            batch=batch,
            limit=limit,
            exclude=exclude or (),
            to=to,
            tensorrt_version=tensorrt_version,
            statistics=statistics or (),
            save_statistics=save_statistics,
            provider=provider,
            jobs=jobs,
            ray=ray,
            progress=progress,
        )
    delivery.deliver(report)


@app.command("convert")
@reporting
def convert_command(
    delivery: Delivery,
    cache: shared.Cache,
    to: Annotated[str, option("FORMAT", _FORMATS)],
    output: Annotated[Path, option("FILE", "The file to write.", "-o", "--output")],
    tensorrt_version: VersionOption = None,
) -> None:
    """Write a range file in another format, clean a pasted cache, or get a Q/DQ model's."""
    from trueport.int8 import convert

    delivery.check([cache, output])
    delivery.deliver(convert(cache, output, to=to, tensorrt_version=tensorrt_version))


app.command("quantize")(quantize_command)
app.command("audit")(audit_command)
app.command("diff")(diff_command)
app.command("lint")(lint_command)
app.command("compare")(compare_command)
