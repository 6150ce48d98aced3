"""`trueport check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from trueport.atk.window import window
from trueport.check import check
from trueport.check.settings import Settings
from trueport.cli import options
from trueport.cli.options import DEFAULT_MEMORY, option, size_in_bytes, split
from trueport.cli.output import LongRun, progress_display, reporting
from trueport.errors import InputError
from trueport.report.text import printable


@reporting
def check_command(
    delivery: LongRun,
    cases: Annotated[
        list[Path] | None, typer.Argument(metavar="CASES...", help="ATK case files.")
    ] = None,
    kernel: Annotated[
        str | None, option("SPEC", "The kernel under test. Default: the operator itself.")
    ] = None,
    reference: Annotated[
        str | None, option("SPEC", "What is right. Default: the operator that each case names.")
    ] = None,
    load: options.Load = None,
    backend: options.Backend = Settings.backend,
    probes: options.Probes = None,
    standard: Annotated[
        str | None, option("NAME", "Use this accuracy standard, such as default, for every case.")
    ] = None,
    precision: options.Precision = None,
    overwrites: options.Overwrites = None,
    batched: options.Batched = None,
    alignment: options.Alignment = 1,
    device_reference: options.DeviceReference = False,
    allow_skips: options.AllowSkips = False,
    explore: options.Explore = False,
    budget: options.Budget = Settings.budget,
    ids: Annotated[
        str | None, option("LIST", "Only these cases, such as 3,10-20. Ranges include both ends.")
    ] = None,
    dtype: Annotated[
        str | None, option("LIST", "Only cases with a tensor of one of these dtypes.")
    ] = None,
    sample: options.Sample = None,
    seed: Annotated[int, option("N", "Selects the input data, and the sample.")] = Settings.seed,
    jobs: options.Jobs = None,
    ray: options.Ray = None,
    timeout: options.AtkTimeout = Settings.timeout,
    max_memory: options.MaxMemory = DEFAULT_MEMORY,
    time: Annotated[
        bool, typer.Option("--time", help="Also time the kernel against the reference.")
    ] = False,
    shrink: options.Shrink = None,
    plugin: options.Plugin = None,
    case_file: options.CaseFile = None,
    start: options.Start = None,
    end: options.End = None,
    white_list: options.WhiteList = None,
    black_list: options.BlackList = None,
    save_data: options.SaveData = None,
    output_path: options.OutputPath = Path(Settings.output_path),
    load_data: options.LoadData = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Only read the files, and print the chosen cases.")
    ] = False,
) -> None:
    """Test a kernel, or a backend's operators, on ATK cases.

    SPEC is package.module:function, file.py:function or namespace::operator.overload. The exit
    status is 0 with no error, 1 with one, and 2 if the input cannot be used or nothing was run.
    """
    cases = [*(cases or ()), *(case_file or ())]
    if not cases:
        raise InputError("name at least one case file")
    if list_only:
        part = window(start, end, white_list, black_list)
        _list(cases, ids=ids, dtypes=split(dtype or ""), sample=sample, seed=seed, window=part)
        return
    sources = [Path(spec.rpartition(":")[0]) for spec in (kernel, reference) if spec]
    delivery.check([*cases, *sources, *map(Path, [*(load or ()), *(plugin or ())])])
    with progress_display() as progress:
        report = check(
            cases,
            kernel=kernel,
            reference=reference,
            load=load or (),
            backend=backend,
            probes=None if probes is None else split(probes),
            standard=standard,
            precision=precision,
            overwrites=split(overwrites or ""),
            batched=split(batched or ""),
            alignment=alignment,
            device_reference=device_reference,
            allow_skips=allow_skips,
            explore=explore,
            budget=budget,
            ids=ids,
            dtypes=split(dtype or ""),
            sample=sample,
            seed=seed,
            jobs=jobs,
            timeout=timeout,
            max_memory=size_in_bytes(max_memory),
            time=time,
            shrink=shrink,
            plugins=plugin or (),
            start=start,
            end=end,
            white_list=white_list,
            black_list=black_list,
            save_data=save_data or (),
            output_path=output_path,
            load_data=load_data,
            journal=delivery.journal_file,
            resume=delivery.resume,
            ray=ray,
            progress=progress,
        )
    delivery.deliver(report)


def _list(paths: list[Path], **selection: Any) -> None:
    from trueport.cases.selection import select_cases

    for path, case in select_cases(paths, **selection):
        print(printable(f"{path}: case {case.id}: {case.name} ({case.summary})"))
