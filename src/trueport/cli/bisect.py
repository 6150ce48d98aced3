"""`trueport bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.check import bisect
from trueport.check.settings import BisectSettings
from trueport.cli import options
from trueport.cli.options import option
from trueport.cli.output import Verdict, reporting


@reporting
def bisect_command(
    delivery: Verdict,
    model: Annotated[str, option("SPEC", "A module or a function, or what returns a module.")],
    example: Annotated[str, option("SPEC", "A function that returns args, or (args, kwargs).")],
    backend: Annotated[
        str, option("NAME", "compile, compile:inductor@cuda, onnxruntime, or a device.")
    ] = BisectSettings.backend,
    forward_only: Annotated[
        bool, typer.Option("--forward-only", help="Leave out training and its gradients.")
    ] = False,
    precision: options.Precision = None,
    load: options.Load = None,
    shrink: Annotated[
        Path, option("FOLDER", "Where the part is saved, as a script and its data.")
    ] = Path(BisectSettings.shrink),
    seed: Annotated[int, option("N", "Of the model and the example.")] = BisectSettings.seed,
    timeout: Annotated[
        float, option("SECONDS", "For one compilation and its comparison.")
    ] = BisectSettings.timeout,
) -> None:
    """Compare a compiled or exported model with eager, and find the smallest part that differs.

    The exit status is 0 with no error, 1 with one, and 2 if the input cannot be used.
    """
    sources = [each.rpartition(":")[0] for each in (model, example)]
    delivery.check([*map(Path, [*sources, *(load or ())])])
    report = bisect(
        model,
        example,
        backend=backend,
        forward_only=forward_only,
        precision=precision,
        load=load or (),
        shrink=shrink,
        seed=seed,
        timeout=timeout,
    )
    delivery.deliver(report)
