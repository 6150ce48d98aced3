"""`trueport judge`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.check import judge
from trueport.check.settings import TARGETS, JudgeSettings
from trueport.cli import options
from trueport.cli.options import option, size_in_bytes
from trueport.cli.output import LongRun, progress_display, reporting


@reporting
def judge_command(
    delivery: LongRun,
    problem: Annotated[
        str,
        typer.Argument(
            metavar="PROBLEM",
            help="Of KernelBench, FlashInfer-Bench, SOL-ExecBench or GPU MODE; or a folder.",
        ),
    ],
    answers: Annotated[
        list[str],
        typer.Argument(
            metavar="ANSWER...", help="Python files, Markdown replies, solutions or folders."
        ),
    ],
    precision: options.Precision = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make `brittle` an error.")] = False,
    allow_no_kernel: Annotated[
        bool, typer.Option("--allow-no-kernel", help="Let an answer leave all work to PyTorch.")
    ] = False,
    target: Annotated[
        str, option("NAME", f"The GPU that Triton compiles for: {', '.join(TARGETS)}.")
    ] = JudgeSettings.target,
    backend: Annotated[
        str, option("DEVICE", "Where answers run. On the CPU, Triton is emulated.")
    ] = JudgeSettings.backend,
    allow_skips: options.AllowSkips = False,
    load: options.Load = None,
    seed: Annotated[int, option("N", "Selects the inputs.")] = JudgeSettings.seed,
    jobs: options.Jobs = None,
    ray: options.Ray = None,
    timeout: options.Timeout = JudgeSettings.timeout,
    max_memory: Annotated[
        str, option("SIZE", "The most for an answer's process, and for its reference's.")
    ] = options.FIXED_MEMORY,
) -> None:
    """Say whether generated kernels are sound, brittle, wrong or cheats, with no GPU.

    Problems and answers run as ordinary code, with your rights: this is no sandbox.

    The exit status is 0 with no error, 1 with one, and 2 if the input cannot be used.
    """
    delivery.check([Path(each) for each in (problem, *answers, *(load or ()))])
    with progress_display() as progress:
        report = judge(
            problem,
            answers,
            precision=precision,
            strict=strict,
            allow_no_kernel=allow_no_kernel,
            allow_skips=allow_skips,
            target=target,
            backend=backend,
            load=load or (),
            seed=seed,
            jobs=jobs,
            timeout=timeout,
            max_memory=size_in_bytes(max_memory),
            journal=delivery.journal_file,
            resume=delivery.resume,
            ray=ray,
            progress=progress,
        )
    delivery.deliver(report)
