"""What every command that judges something does with its report."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.report import Report

JsonOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the report as JSON.")
]
JunitOption = Annotated[
    Path | None, typer.Option("--junit", metavar="FILE", help="Also write the report as JUnit XML.")
]


def check_destinations(destinations: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse before a long run, not after it."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise InputError(f"{path}: the report would overwrite another file of this command")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write a file there")
        taken.add(path.resolve())


def deliver(
    report: "Report", json: Path | None, junit: Path | None, judges: bool = True
) -> NoReturn:
    from rich.console import Console

    from trueport.report.terminal import show

    if report.interrupted:  # a second Ctrl-C must not cost the partial report
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        if json:
            report.write_json(json)
        if junit:
            report.write_junit(junit)
    finally:
        show(report, Console(highlight=False), judges)
    raise typer.Exit(report.exit_status)
