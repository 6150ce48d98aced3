"""The command line: arguments in, report out."""

import io
import signal
import sys
from typing import Annotated

import typer

from trueport.cli import int8, layer
from trueport.cli.bisect import bisect_command
from trueport.cli.cases import cases_command
from trueport.cli.check import check_command
from trueport.cli.defaults import find_defaults
from trueport.cli.explore import explore_command
from trueport.cli.half import half_command
from trueport.cli.judge import judge_command
from trueport.cli.live import PASS_THROUGH, record_command, watch_command
from trueport.cli.sweep import sweep_command
from trueport.errors import InputError
from trueport.report.text import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
app.command("explore")(explore_command)
app.command("judge")(judge_command)
app.command("check")(check_command)
app.command("cases")(cases_command)
app.command("sweep")(sweep_command)
app.command("record", context_settings=PASS_THROUGH)(record_command)
app.command("watch", context_settings=PASS_THROUGH)(watch_command)
app.command("bisect")(bisect_command)
app.add_typer(layer.app, name="layer")
app.add_typer(int8.app, name="int8")
app.command("half")(half_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("trueport"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="Ignore the defaults in pyproject.toml.")
    ] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find out whether a kernel still computes the right thing, and why not."""
    if not isolated and (found := find_defaults(context.command)):
        path, context.default_map = found
        if context.invoked_subcommand in context.default_map:
            print(f"trueport: defaults from {path}", file=sys.stderr)


def main() -> None:
    # A CI server's SIGTERM leaves a partial report too, and so does SIGINT to a background job.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="trueport")
    except InputError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
