"""The commands of `trueport int8` that judge files, and write nothing but their report."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.cli import int8_options as shared
from trueport.cli.int8_options import option
from trueport.cli.output import Verdict, reporting
from trueport.cli.progress import progress_display


@reporting
def audit_command(
    delivery: Verdict,
    cache: shared.Cache,
    model: Annotated[Path | None, option("MODEL.onnx", "The float model that it is for.")] = None,
    data: shared.Data = None,
    preprocess: shared.Preset = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    bgr: shared.Bgr = False,
    resize: shared.Resize = None,
    layout: shared.Layout = None,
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
    images = shared.preprocessing(preprocess, size, mean, std, bgr, resize, layout)
    with progress_display() as progress:
        report = audit(
            cache,
            model,
            data or None,
            preprocess=images,
            batch=batch,
            limit=limit,
            provider=provider,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)


@reporting
def diff_command(
    delivery: Verdict,
    before: shared.Cache,
    after: shared.Cache,
) -> None:
    """Rank the ranges that differ by more than 10% between two caches."""
    from trueport.int8 import diff

    delivery.check([before, after])
    delivery.deliver(diff(before, after))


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


@reporting
def compare_command(
    delivery: Verdict,
    model: Annotated[Path, typer.Argument(metavar="FLOAT.onnx", help="The float model.")],
    quantized: Annotated[Path, typer.Argument(metavar="QUANTIZED.onnx", help="From any tool.")],
    data: Annotated[list[Path], option("PATH", shared.DATA)],
    min_cosine: Annotated[
        float | None, option("X", "Fail if an output's mean cosine is less, such as 0.99.")
    ] = None,
    min_agreement: Annotated[
        float | None, option("X", "Fail if an output's top-1 agreement is less, such as 0.95.")
    ] = None,
    preprocess: shared.Preset = None,
    size: shared.Size = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    bgr: shared.Bgr = False,
    resize: shared.Resize = None,
    layout: shared.Layout = None,
    batch: shared.Batch = None,
    limit: shared.Limit = None,
    provider: shared.Provider = "cpu",
    jobs: shared.Jobs = None,
) -> None:
    """Run a float and a quantized model on data, and show where they part."""
    from trueport.int8 import compare

    delivery.check([model, quantized, *data])
    with progress_display() as progress:
        report = compare(
            model,
            quantized,
            data,
            preprocess=shared.preprocessing(preprocess, size, mean, std, bgr, resize, layout),
            min_cosine=min_cosine,
            min_agreement=min_agreement,
            batch=batch,
            limit=limit,
            provider=provider,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)
