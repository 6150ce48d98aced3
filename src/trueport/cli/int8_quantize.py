"""`trueport int8 quantize`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.cli import int8_options as shared
from trueport.cli.int8_options import option
from trueport.cli.output import Delivery, reporting
from trueport.cli.progress import progress_display


@reporting
def quantize_command(
    delivery: Delivery,
    model: shared.Model,
    output: Annotated[Path, option("OUT.onnx", "The model to write.", "-o", "--output")],
    data: shared.Data = None,
    ranges: Annotated[Path | None, option("CACHE", "A range file of any format.")] = None,
    recipe: Annotated[Path | None, option("FILE", "Replay what a run with --data saved.")] = None,
    preprocess: shared.Preset = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    bgr: shared.Bgr = False,
    resize: shared.Resize = None,
    layout: shared.Layout = None,
    target: Annotated[str | None, option("NAME", "tensorrt (the default) or onnxruntime.")] = None,
    effort: Annotated[
        str | None, option("NAME", "standard (the default), or fast for one pass and no search.")
    ] = None,
    fp16: Annotated[
        bool, typer.Option("--fp16", help="Make the rest FP16, but for what would overflow.")
    ] = False,
    min_cosine: Annotated[
        float | None, option("NUMBER", "The cosine to the float outputs to reach. Usually 0.995.")
    ] = None,
    min_int8_share: Annotated[
        float | None,
        option("NUMBER", "Of the multiply-adds. Default: 0.9, or 0 if a fidelity is asked for."),
    ] = None,
    metric: Annotated[
        str | None,
        option("SPEC", "cosine, detection or FILE.py:FUNCTION. Default: by the model's outputs."),
    ] = None,
    min_score: Annotated[
        float | None, option("NUMBER", "The value of the metric to reach.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        option("NAME", "Keep in float the layers, or tensors, that match this. Repeatable."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Use the ranges even if stale.")] = False,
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

    files = [model, output, *(data or ()), *filter(None, (ranges, recipe))]
    files += recipe_files(output) if data else [arrays_file(recipe)] if recipe else []
    delivery.check(files)
    with progress_display() as progress:
        report = quantize(
            model,
            output,
            data=data or None,
            ranges=ranges,
            recipe=recipe,
            preprocess=shared.preprocessing(preprocess, size, mean, std, bgr, resize, layout),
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
