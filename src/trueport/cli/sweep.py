"""`trueport sweep`."""

from pathlib import Path
from typing import Annotated

from trueport.check import sweep
from trueport.check.settings import SweepSettings
from trueport.cli.options import (
    AllowSkips,
    Backend,
    Budget,
    Explore,
    Jobs,
    Load,
    Probes,
    Ray,
    Shrink,
    Timeout,
    option,
    split,
)
from trueport.cli.output import LongRun, progress_display, reporting


@reporting
def sweep_command(
    delivery: LongRun,
    op: Annotated[
        list[str] | None,
        option("NAME", "Only these: gelu, aten::gelu.out or 'aten::_foreach_*'. Repeatable."),
    ] = None,
    load: Load = None,
    examples: Annotated[
        list[str] | None,
        option("SCRIPT", "A Python script whose calls serve as samples. Repeatable."),
    ] = None,
    tests: Annotated[
        list[Path] | None,
        option("PATH", "A file or folder of pytest's tests, whose calls serve too. Repeatable."),
    ] = None,
    backend: Backend = SweepSettings.backend,
    probes: Probes = None,
    dtype: Annotated[
        str | None, option("LIST", "Take samples in these dtypes. Default: fp32 where it works.")
    ] = None,
    calls: Annotated[
        int, option("N", "The most calls to examine for an operator, besides an empty one.")
    ] = SweepSettings.calls,
    explore: Explore = False,
    allow_skips: AllowSkips = False,
    budget: Budget = SweepSettings.budget,
    seed: Annotated[int, option("N", "Selects the input data.")] = SweepSettings.seed,
    jobs: Jobs = None,
    ray: Ray = None,
    timeout: Timeout = SweepSettings.timeout,
    shrink: Shrink = None,
) -> None:
    """Test registered operators with no case file: those that --load defines, or else ATen's.

    The exit status is 0 with no error, 1 with one, and 2 if the input cannot be used or nothing
    was run.
    """
    delivery.check([Path(each) for each in (*(load or ()), *(examples or ()), *(tests or ()))])
    with progress_display() as progress:
        report = sweep(
            op or (),
            load=load or (),
            examples=examples or (),
            tests=tests or (),
            backend=backend,
            probes=None if probes is None else split(probes),
            dtypes=split(dtype or ""),
            calls=calls,
            explore=explore,
            budget=budget,
            allow_skips=allow_skips,
            seed=seed,
            jobs=jobs,
            timeout=timeout,
            shrink=shrink,
            journal=delivery.journal_file,
            resume=delivery.resume,
            ray=ray,
            progress=progress,
        )
    delivery.deliver(report)
