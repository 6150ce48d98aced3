"""What every command that judges something does with its report."""

import functools
import inspect
import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, NoReturn

import typer

from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.report import Report


def _file(name: str, text: str) -> Any:
    return typer.Option(name, metavar="FILE", help=text)


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Where a report goes. Each field is an option of every command marked `@reporting`."""

    json: Annotated[Path | None, _file("--json", "Also write the report as JSON.")] = None
    junit: Annotated[Path | None, _file("--junit", "Also write the report as JUnit XML.")] = None
    html: Annotated[Path | None, _file("--html", "Also write the report as a web page.")] = None

    def check(self, others: Sequence[Path]) -> None:
        """`others` are the files that the command reads or writes besides its report."""
        check_destinations([self.json, self.junit, self.html], others)

    def deliver(self, report: "Report", judges: bool = True) -> NoReturn:
        from rich.console import Console

        from trueport.report.terminal import show

        if report.interrupted:  # a second Ctrl-C must not cost the partial report
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            if self.json:
                report.write_json(self.json)
            if self.junit:
                report.write_junit(self.junit)
            if self.html:
                report.write_html(self.html)
        finally:
            show(report, Console(highlight=False), judges)
        raise typer.Exit(report.exit_status)


def reporting(command: Callable[Concatenate[Delivery, ...], None]) -> Callable[..., None]:
    """Show Typer the fields of `Delivery` in place of the command's first parameter."""
    shared = inspect.signature(Delivery).parameters
    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *shared.values()]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        delivery = Delivery(**{name: options.pop(name) for name in shared})
        command(delivery, **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def check_destinations(destinations: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse before a long run, not after it."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise InputError(f"{path}: the report would overwrite another file of this command")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write a file there")
        taken.add(path.resolve())
