"""What every command that judges something does with its report."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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


@contextmanager
def progress_display() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log, a line every ten seconds."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    logged = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("checking", total=None)

        def update(done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            if bar.disable and time.monotonic() > logged + 10:
                logged = time.monotonic()
                console.print(f"checked {done} of {total}", highlight=False)

        yield update


def deliver(report: "Report", json: Path | None, junit: Path | None) -> NoReturn:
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
        show(report, Console(highlight=False))
    raise typer.Exit(report.exit_status)
