"""`trueport half`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.cli import int8_options as shared
from trueport.cli.int8 import Metric, MinScore, spare_the_collector
from trueport.cli.options import option
from trueport.cli.output import Delivery, progress_display, reporting
from trueport.report.destinations import MODEL


@reporting
@shared.with_images
def half_command(
    delivery: Delivery,
    model: shared.Model,
    data: Annotated[list[Path], option("PATH", shared.DATA)],
    output: Annotated[Path, option("OUT.onnx", "The model to write.", "-o", "--output")],
    dtype: Annotated[str, option("NAME", "fp16 or bf16.")] = "fp16",
    narrow_io: Annotated[
        bool, typer.Option("--narrow-io", help="Give the inputs and outputs that type too.")
    ] = False,
    exclude: Annotated[
        list[str] | None,
        option("NAME", "Keep in FP32 the nodes, tensors or modules that match this. Repeatable."),
    ] = None,
    min_cosine: Annotated[
        float | None,
        option("NUMBER", "The centred cosine to reach. Default: 0.9999, or 0.999 for bf16."),
    ] = None,
    metric: Metric = None,
    min_score: MinScore = None,
    images: shared.Images = shared.NO_IMAGES,
    batch: shared.Batch = None,
    limit: shared.Limit = None,
    jobs: shared.Jobs = None,
) -> None:
    """Convert an ONNX model to FP16 or BF16, rescaling what would overflow.

    The exit status is 0 if it was written, 1 if it misses a target that was asked for, and 2 if
    the input cannot be used.
    """
    from trueport.half import convert

    spare_the_collector()
    delivery.check([model, *data], [(output, MODEL)])
    with progress_display() as progress:
        report = convert(
            model,
            output,
            data=data,
            dtype=dtype,
            preprocess=images.parsed(),
            narrow_io=narrow_io,
            exclude=exclude or (),
            min_cosine=min_cosine,
            metric=metric,
            min_score=min_score,
            batch=batch,
            limit=limit,
            jobs=jobs,
            progress=progress,
        )
    delivery.deliver(report)
