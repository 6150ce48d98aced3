"""`trueport explore`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.check import explore
from trueport.check.settings import ExploreSettings
from trueport.cli import options
from trueport.cli.options import option, size_in_bytes, split
from trueport.cli.output import Verdict, progress_display, reporting


@reporting
def explore_command(
    delivery: Verdict,
    kernel: Annotated[str, option("SPEC", "The kernel under test, such as ops.py:softmax.")],
    example: Annotated[
        list[str],
        option("SPEC", "A function that returns args, or (args, kwargs). Repeatable."),
    ],
    reference: Annotated[
        str | None, option("SPEC", "What is right. With none, the kernel is held to itself.")
    ] = None,
    precision: options.Precision = None,
    overwrites: options.Overwrites = None,
    batched: options.Batched = None,
    alignment: options.Alignment = 1,
    device_reference: options.DeviceReference = False,
    budget: Annotated[
        int, option("N", "How many other inputs to try. With 0, only the example is judged.")
    ] = ExploreSettings.budget,
    pin: Annotated[
        list[str] | None,
        option("NAME", "Leave an argument, or an axis such as 'x.shape[1]', as it is. Repeatable."),
    ] = None,
    where: Annotated[
        str | None, option("SPEC", "A function of the arguments that is true if they are legal.")
    ] = None,
    huge: Annotated[
        bool, typer.Option("--huge", help="Also try over 2^31 elements, within --max-memory.")
    ] = False,
    load: options.Load = None,
    backend: options.Backend = ExploreSettings.backend,
    seed: Annotated[int, option("N", "Selects the inputs.")] = ExploreSettings.seed,
    timeout: options.Timeout = ExploreSettings.timeout,
    max_memory: Annotated[
        str, option("SIZE", "The most that --huge may use.")
    ] = options.FIXED_MEMORY,
    keep: Annotated[
        str, option("FOLDER", "Keep failures and their scripts there, or with '' nowhere.")
    ] = ExploreSettings.keep,
) -> None:
    """From one example, find the smallest input that breaks a kernel, and say when it breaks.

    The exit status is 0 with no error, 1 with one, and 2 if the input cannot be used.
    """
    specs = filter(None, (kernel, reference, where, *example))
    delivery.check([*(Path(each.rpartition(":")[0]) for each in specs), *map(Path, load or ())])
    with progress_display() as progress:
        report = explore(
            kernel,
            reference,
            example,
            precision=precision,
            overwrites=split(overwrites or ""),
            batched=split(batched or ""),
            alignment=alignment,
            device_reference=device_reference,
            budget=budget,
            pin=pin or (),
            where=where,
            huge=huge,
            load=load or (),
            backend=backend,
            seed=seed,
            timeout=timeout,
            max_memory=size_in_bytes(max_memory),
            keep=keep or None,
            progress=progress,
        )
    delivery.deliver(report)
