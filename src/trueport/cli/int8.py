"""`trueport int8`."""

import atexit
import gc
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trueport.cli.output import JsonOption, JunitOption, check_destinations, deliver
from trueport.cli.progress import progress_display
from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.int8 import Preprocess

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Calibrate ONNX models for INT8, and convert range files.",
)


@app.callback()
def _spare_the_collector() -> None:
    # Python would spend a second on the libraries' objects, as they load and as it exits.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


_FORMATS = "tensorrt, ort-json, ort-text, dynamic-range or aimet."
VersionOption = Annotated[
    str | None,
    _option("VERSION", "The TensorRT that will read the cache, such as 8.6.1, or a whole header."),
]


@app.command("calibrate")
def calibrate_command(
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="A float ONNX model.")],
    data: Annotated[
        list[Path] | None,
        _option("PATH", "Images, .npy or .npz: a folder, a file or a .txt of paths. Repeatable."),
    ] = None,
    output: Annotated[Path | None, _option("CACHE", "The file to write.", "-o", "--output")] = None,
    preprocess: Annotated[
        str | None,
        _option(
            "NAME", "For images: imagenet, unit (0 to 1), yolo (letterboxed) or raw (0 to 255)."
        ),
    ] = None,
    size: Annotated[
        str | None, _option("HxW", "The image size, if the model leaves it free; or native.")
    ] = None,
    mean: Annotated[
        str | None,
        _option("LIST", "Subtract this, after the preset's scaling: 0.5 or 0.4,0.5,0.6."),
    ] = None,
    std: Annotated[str | None, _option("LIST", "Then divide by this deviation.")] = None,
    bgr: Annotated[bool, typer.Option("--bgr", help="Feed blue first, as OpenCV does.")] = False,
    resize: Annotated[
        str | None, _option("NAME", "crop, stretch or letterbox. Default: the preset's.")
    ] = None,
    layout: Annotated[
        str | None, _option("NAME", "nchw or nhwc, if the model's input does not tell.")
    ] = None,
    method: Annotated[
        str, _option("NAME", "mse, minmax, percentile, entropy, or tensorrt for TensorRT's scales.")
    ] = "mse",
    percentile: Annotated[
        float | None, _option("PERCENT", "For --method percentile. Default: 99.999.")
    ] = None,
    batch: Annotated[
        int | None, _option("N", "Samples in a batch. Default: the model's fixed size, or 1.")
    ] = None,
    limit: Annotated[int | None, _option("N", "Use only this many samples, evenly spaced.")] = None,
    exclude: Annotated[
        list[str] | None,
        _option(
            "TENSOR", "Leave out a name or a pattern, to keep its layers in float. Repeatable."
        ),
    ] = None,
    to: Annotated[str, _option("FORMAT", _FORMATS)] = "tensorrt",
    tensorrt_version: VersionOption = None,
    statistics: Annotated[
        list[Path] | None, _option("FILE", "Use saved statistics. Repeat it to merge shards.")
    ] = None,
    save_statistics: Annotated[
        Path | None, _option("FILE", "Save the statistics, for another method or a merge.")
    ] = None,
    provider: Annotated[
        str, _option("NAME", "The ONNX Runtime provider that runs the model, such as cuda.")
    ] = "cpu",
    jobs: Annotated[
        int | None, _option("N", "Batches that run at once. Default: one for each core.")
    ] = None,
    json: JsonOption = None,
    junit: JunitOption = None,
) -> None:
    """Write a TensorRT calibration cache, with no GPU.

    The exit status is 0 if it was written, 1 if the model computes NaN or infinity, and 2 if the
    input cannot be used.
    """
    from trueport.int8 import calibrate

    files = [model, *(data or ()), *(statistics or ()), *filter(None, (output, save_statistics))]
    check_destinations([json, junit], files)
    with progress_display() as progress:
        report = calibrate(
            model,
            data or None,
            output,
            preprocess=_preprocess(preprocess, size, mean, std, bgr, resize, layout),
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
            progress=progress,
        )
    deliver(report, json, junit)


@app.command("convert")
def convert_command(
    cache: Annotated[Path, typer.Argument(metavar="CACHE", help="A range file of any format.")],
    to: Annotated[str, _option("FORMAT", _FORMATS)],
    output: Annotated[Path, _option("FILE", "The file to write.", "-o", "--output")],
    tensorrt_version: VersionOption = None,
    json: JsonOption = None,
    junit: JunitOption = None,
) -> None:
    """Write a range file in another format, or clean a pasted cache."""
    from trueport.int8 import convert

    check_destinations([json, junit], [cache, output])
    deliver(convert(cache, output, to=to, tensorrt_version=tensorrt_version), json, junit)


def _preprocess(
    preset: str | None,
    size: str | None,
    mean: str | None,
    std: str | None,
    bgr: bool,
    resize: str | None,
    layout: str | None,
) -> "Preprocess | None":
    from trueport.int8 import Preprocess

    if preset is not None:
        numbers = _numbers("mean", mean), _numbers("std", std)
        return Preprocess(preset, _size(size), *numbers, bgr, resize, layout and layout.lower())
    if any((size, mean, std, bgr, resize, layout)):
        raise InputError("the flags for images adjust a preset: pass --preprocess too")
    return None


def _size(text: str | None) -> tuple[int, int] | Literal["native"] | None:
    if text is None:
        return None
    if text == "native":
        return "native"
    found = re.fullmatch(r"(\d{1,9})(?: ?[x,] ?(\d{1,9}))?", text.lower())
    if not found:
        raise InputError(f"--size: {text!r} is not a size such as 224 or 480x640")
    return int(found[1]), int(found[2] or found[1])


def _numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [*map(float, text.strip("[]()").replace(",", " ").split())]
    except ValueError:
        raise InputError(f"--{flag}: {text!r} is not a list such as 0.485,0.456,0.406") from None
