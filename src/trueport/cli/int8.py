"""`trueport int8`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from trueport.cli import int8_options as shared
from trueport.cli.options import Ray, option
from trueport.cli.output import Delivery, Verdict, progress_display, reporting
from trueport.report.destinations import MODEL, STATISTICS

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Calibrate, audit and quantize ONNX models for INT8.",
)


@app.callback()
def spare_the_collector() -> None:
    # Python would spend a second on the libraries' objects, as they load and as it exits.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


_FORMATS = "tensorrt, ort-json, ort-text, dynamic-range or aimet."
VersionOption = Annotated[
    str | None,
    option("VERSION", "The TensorRT that will read the cache, such as 8.6.1, or a whole header."),
]
Metric = Annotated[
    str | None,
    option(
        "SPEC",
        "cosine, classifier, language, embedding, detection, regression or FILE.py:FUNCTION. "
        "Default: by the model's outputs.",
    ),
]
MinScore = Annotated[float | None, option("NUMBER", "The value of the metric to reach.")]


@app.command("calibrate")
@reporting
@shared.with_images
def calibrate_command(
    delivery: Delivery,
    model: shared.Model,
    data: shared.Data = None,
    output: Annotated[Path | None, option("CACHE", "The file to write.", "-o", "--output")] = None,
    images: shared.Images = shared.NO_IMAGES,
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
    from trueport.int8.formats import RANGES

    outputs = (output, RANGES), (save_statistics, STATISTICS)
    delivery.check([model, *(data or ()), *(statistics or ())], outputs)
    with progress_display() as progress:
        report = calibrate(
            model,
            data or None,
            output,
            preprocess=images.parsed(),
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
    from trueport.int8.formats import RANGES

    delivery.check([cache], [(output, RANGES)])
    delivery.deliver(convert(cache, output, to=to, tensorrt_version=tensorrt_version))


@app.command("quantize")
@reporting
@shared.with_images
def quantize_command(
    delivery: Delivery,
    model: shared.Model,
    output: Annotated[Path, option("OUT.onnx", "The model to write.", "-o", "--output")],
    data: shared.Data = None,
    ranges: Annotated[Path | None, option("CACHE", "A range file of any format.")] = None,
    recipe: Annotated[Path | None, option("FILE", "Replay what a run with --data saved.")] = None,
    images: shared.Images = shared.NO_IMAGES,
    target: Annotated[str | None, option("NAME", "tensorrt (the default) or onnxruntime.")] = None,
    effort: Annotated[
        str | None, option("NAME", "standard (the default), or fast for one pass and no search.")
    ] = None,
    fp16: Annotated[
        bool, typer.Option("--fp16", help="Make the rest FP16, as `trueport half` does.")
    ] = False,
    min_cosine: Annotated[
        float | None, option("NUMBER", "The centred cosine to reach. Usually 0.995.")
    ] = None,
    min_int8_share: Annotated[
        float | None,
        option("NUMBER", "Of the multiply-adds. Default: 0.9, or 0 if a fidelity is asked for."),
    ] = None,
    metric: Metric = None,
    min_score: MinScore = None,
    exclude: Annotated[
        list[str] | None,
        option("NAME", "Keep in float the layers, modules or tensors that match this. Repeatable."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Use stale ranges, and replace a file of another kind.")
    ] = False,
    limit: Annotated[
        int | None,
        option("N", "Use this many samples, evenly spaced. Default: 256, or 48 if fast."),
    ] = None,
    jobs: shared.Jobs = None,
) -> None:
    """Write a Q/DQ model: tuned on data, from ranges with no data, or from a recipe.

    The exit status is 0 if it was written, 1 if it misses a target that was asked for or the
    ranges are of another model or export, and 2 if the input cannot be used or no layer can be
    quantized.
    """
    from trueport.int8 import quantize
    from trueport.int8.tuning.recipe import arrays_file, recipe_files

    inputs = [model, *(data or ()), *filter(None, (ranges, recipe, recipe and arrays_file(recipe)))]
    beside = [(each, None) for each in recipe_files(output) if data]
    delivery.check(inputs, [(output, MODEL), *beside])
    with progress_display() as progress:
        report = quantize(
            model,
            output,
            data=data or None,
            ranges=ranges,
            recipe=recipe,
            preprocess=images.parsed(),
            target=target,
            effort=effort,
            fp16=fp16,
            min_cosine=min_cosine,
            min_int8_share=min_int8_share,
            metric=metric,
            min_score=min_score,
            exclude=exclude or (),
            force=force,
            limit=limit,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)


@app.command("audit")
@reporting
@shared.with_images
def audit_command(
    delivery: Verdict,
    cache: shared.Cache,
    model: Annotated[Path | None, option("MODEL.onnx", "The float model that it is for.")] = None,
    data: shared.Data = None,
    images: shared.Images = shared.NO_IMAGES,
    batch: shared.Batch = None,
    limit: shared.Limit = None,
    provider: shared.Provider = "cpu",
    jobs: shared.Jobs = None,
) -> None:
    """Name what in a calibration cache can cost accuracy, the likeliest cause first.

    Pass --preprocess with what production uses, to have the input's range checked. The exit
    status is 1 for a certain fault, and 0 if there are only risks.
    """
    from trueport.int8 import audit

    delivery.check([cache, *filter(None, [model]), *(data or ())])
    with progress_display() as progress:
        report = audit(
            cache,
            model,
            data or None,
            preprocess=images.parsed(),
            batch=batch,
            limit=limit,
            provider=provider,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)


@app.command("diff")
@reporting
def diff_command(delivery: Verdict, before: shared.Cache, after: shared.Cache) -> None:
    """Rank the ranges that differ by more than 10% between two caches."""
    from trueport.int8 import diff

    delivery.check([before, after])
    delivery.deliver(diff(before, after))


@app.command("lint")
@reporting
def lint_command(
    delivery: Verdict,
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="Any tool's Q/DQ model.")],
) -> None:
    """Hold a Q/DQ model against what TensorRT accepts and fuses.

    The exit status is 1 if TensorRT would refuse it.
    """
    from trueport.int8 import lint

    delivery.check([model])
    delivery.deliver(lint(model))


@app.command("compare")
@reporting
@shared.with_images
def compare_command(
    delivery: Verdict,
    model: Annotated[Path, typer.Argument(metavar="FLOAT.onnx", help="The float model.")],
    quantized: Annotated[
        Path, typer.Argument(metavar="QUANTIZED.onnx", help="Q/DQ, FP16 or BF16, from any tool.")
    ],
    data: Annotated[list[Path], option("PATH", shared.DATA)],
    min_cosine: Annotated[
        float | None, option("X", "Fail if an output's centred cosine is less, such as 0.99.")
    ] = None,
    min_agreement: Annotated[
        float | None, option("X", "Fail if an output's top-1 agreement is less, such as 0.95.")
    ] = None,
    metric: Metric = None,
    min_score: MinScore = None,
    images: shared.Images = shared.NO_IMAGES,
    batch: shared.Batch = None,
    limit: shared.Limit = None,
    provider: shared.Provider = "cpu",
    jobs: shared.Jobs = None,
) -> None:
    """Run a float and a quantized or 16-bit model on data, and show where they part.

    A 16-bit model runs with true 16-bit tensors, and its first overflow is named.
    """
    from trueport.int8 import compare

    delivery.check([model, quantized, *data])
    with progress_display() as progress:
        report = compare(
            model,
            quantized,
            data,
            preprocess=images.parsed(),
            min_cosine=min_cosine,
            min_agreement=min_agreement,
            metric=metric,
            min_score=min_score,
            batch=batch,
            limit=limit,
            provider=provider,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)
