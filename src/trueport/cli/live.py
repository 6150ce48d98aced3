"""`trueport record` and `trueport watch`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from trueport.check import record, watch
from trueport.check.settings import FINDINGS_FOLDER
from trueport.cli.options import (
    DEFAULT_MEMORY,
    Force,
    Load,
    MaxMemory,
    option,
    size_in_bytes,
    split,
)
from trueport.cli.output import Delivery, Verdict, reporting
from trueport.report.destinations import CASES
from trueport.report.text import printable

# What follows the script is the script's own.
PASS_THROUGH = {"allow_interspersed_args": False}

Script = Annotated[Path, typer.Argument(metavar="SCRIPT.py", help="The program to run.")]
Arguments = Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="Its arguments.")]


def record_command(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="CASES.json", help="To write.")],
    script: Script,
    arguments: Arguments = None,
    force: Force = False,
) -> None:
    """Run a script, and write its distinct operator calls as cases for `check`."""
    (delivery := Delivery(force=force)).check([script], [(output, CASES)])
    delivery.deliver(record(script, arguments or (), output=output), judges=False)


@reporting
def watch_command(
    delivery: Verdict,
    script: Script,
    arguments: Arguments = None,
    backend: Annotated[
        str | None, option("NAME", "Check each call on this backend. Default: its own device.")
    ] = None,
    load: Load = None,
    probes: Annotated[str | None, option("LIST", "Default: values,memory,contract.")] = None,
    shrink: Annotated[
        Path, option("FOLDER", "Where each failing call is saved, as a small case and a script.")
    ] = Path(FINDINGS_FOLDER),
    max_memory: MaxMemory = DEFAULT_MEMORY,
) -> None:
    """Run a script, and check each distinct operator call on copies of its real inputs.

    Options go before the script. The exit status is 0 with no error, 1 with one or if the script
    fails, and 2 if the input cannot be used or nothing was run.
    """

    delivery.check([script, *map(Path, load or ())])
    report = watch(
        script,
        arguments or (),
        backend=backend,
        load=load or (),
        probes=None if probes is None else split(probes),
        shrink=shrink,
        max_memory=size_in_bytes(max_memory),
        alert=lambda text: print(f"trueport: {printable(text)}", file=sys.stderr, flush=True),
    )
    delivery.deliver(report)
