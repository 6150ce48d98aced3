"""What a command shows: its progress, and then its report."""

import functools
import inspect
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Concatenate, NoReturn

import typer

from trueport.cli.options import Force, option
from trueport.errors import InputError
from trueport.report import Finding, Report
from trueport.report.destinations import JUNIT, PAGE, REPORT, Kind, check_kinds, check_outputs

Update = Callable[[int, int], None]
Outputs = Sequence[tuple[Path | None, Kind | None]]  # no kind if its reader checks that


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Where a report goes. Its fields are options of the commands marked `@reporting`."""

    json: Annotated[Path | None, option("FILE", "Also write the report as JSON.", "--json")] = None
    junit: Annotated[
        Path | None, option("FILE", "Also write the report as JUnit XML.", "--junit")
    ] = None
    html: Annotated[
        Path | None, option("FILE", "Also write the report as a web page.", "--html")
    ] = None
    force: Force = False
    has_defaults: bool = False  # no option: whether pyproject.toml has set any

    def check(self, inputs: Sequence[Path], outputs: Outputs = ()) -> None:
        """`outputs` are the files that the command writes besides its report."""
        reports = [(self.json, REPORT), (self.junit, JUNIT), (self.html, PAGE), *outputs]
        check_outputs([path for path, _ in reports], inputs)
        if not self.force:
            check_kinds({path: kind for path, kind in reports if kind})

    def deliver(self, report: Report, judges: bool = True) -> NoReturn:
        from rich.console import Console

        from trueport.report.terminal import show

        if report.interrupted:  # a second Ctrl-C must not cost the partial report
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        if self.has_defaults:
            report = replace(report, findings=[*map(_isolated, report.findings)])
        try:
            self._write(report)
        finally:
            show(report, Console(highlight=False), judges)
        raise typer.Exit(report.exit_status)

    def _write(self, report: Report) -> None:
        if self.json:
            report.write_json(self.json)
        if self.junit:
            report.write_junit(self.junit)
        if self.html:
            report.write_html(self.html)


@dataclass(frozen=True, kw_only=True)
class Verdict(Delivery):
    """For a command that only judges. An error of any other means that its work is not done."""

    baseline: Annotated[
        Path | None, option("FILE", "Accept the findings listed there.", "--baseline")
    ] = None
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="First write this run's findings there.")
    ] = False

    def check(self, inputs: Sequence[Path], outputs: Outputs = ()) -> None:
        if not self.update_baseline:
            super().check([*inputs, *filter(None, [self.baseline])], outputs)
        elif self.baseline:
            super().check(inputs, [*outputs, (self.baseline, None)])
        else:
            raise InputError("--update-baseline: name the file with --baseline")
        if self.baseline and (self.baseline.exists() or not self.update_baseline):
            from trueport.report.baseline import read_baseline

            read_baseline(self.baseline)

    def deliver(self, report: Report, judges: bool = True) -> NoReturn:
        if self.baseline and self.update_baseline and not report.interrupted:
            report.write_baseline(self.baseline)
        if self.baseline and self.baseline.exists():
            report = report.with_baseline(self.baseline)
        super().deliver(report, judges)


@dataclass(frozen=True, kw_only=True)
class LongRun(Verdict):
    """For a command that can be resumed."""

    journal: Annotated[
        Path | None,
        option(
            "FILE",
            "Write results there as they come. Default: beside the report's file.",
            "--journal",
        ),
    ] = None
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the journal of a run that was cut short.")
    ] = False

    @property
    def journal_file(self) -> Path | None:
        reports = filter(None, (self.json, self.junit, self.html))
        # A pipe or /dev/stdout has no folder of its own.
        files = (
            each for each in reports if not each.exists() or stat.S_ISREG(each.lstat().st_mode)
        )
        return self.journal or next((Path(f"{each}.journal") for each in files), None)

    def check(self, inputs: Sequence[Path], outputs: Outputs = ()) -> None:
        super().check(inputs, [*outputs, (self.journal_file, None)])
        if self.resume and self.journal_file and not self.journal_file.exists():
            print(f"trueport: no {self.journal_file} yet, so every case runs", file=sys.stderr)

    def _write(self, report: Report) -> None:
        super()._write(report)
        if self.journal_file and not (self.journal or report.interrupted):
            self.journal_file.unlink(missing_ok=True)


def reporting(command: "Callable[Concatenate[Any, ...], None]") -> Callable[..., None]:
    """Show Typer the fields of the command's first parameter, a `Delivery`, in its place."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters
    context = inspect.Parameter("context", first.KEYWORD_ONLY, annotation=typer.Context)
    declared = {each.name for each in own} | {"has_defaults"}  # a command may reword an option
    parameters = [*own, *(each for each in shared.values() if each.name not in declared), context]

    @functools.wraps(command)
    def run(context: typer.Context, **options: Any) -> None:
        fields = {name: value for name, value in options.items() if name in shared}
        rest = {name: value for name, value in options.items() if name in declared}
        command(first.annotation(**fields, has_defaults=bool(context.default_map)), **rest)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _isolated(finding: Finding) -> Finding:
    """Its command spells out every option, and the project's defaults would add others."""
    command = finding.repeat and finding.repeat.replace("trueport ", "trueport --isolated ", 1)
    return replace(finding, repeat=command)


def progress_display() -> AbstractContextManager[Update]:
    """A bar on a terminal, and in a log a line every ten seconds."""
    return _bar() if sys.stderr.isatty() else _log()


@contextmanager
def _bar() -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("checking", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _log() -> Iterator[Update]:
    logged = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal logged
        if not done:  # workers are still starting, so this costs no time now
            import_module("trueport.report.terminal")
        if time.monotonic() > logged + 10:
            logged = time.monotonic()
            print(f"checked {done} of {total}", file=sys.stderr)

    yield update
