"""`trueport cases`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from trueport.cases import expand
from trueport.cases.designs.run import SEED
from trueport.cli.atk import Plugin
from trueport.cli.output import Delivery, reporting
from trueport.cli.probing import split
from trueport.errors import InputError


@reporting
def cases_command(
    delivery: Delivery,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="CASES.json", help="The file to write.")
    ],
    design: Annotated[
        Path | None, typer.Argument(metavar="DESIGN.yaml", help="An ATK design.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("-f", metavar="DESIGN.yaml", help="The design, as ATK names it.")
    ] = None,
    plugin: Plugin = None,
    seed: Annotated[int, typer.Option("--seed", "-s", metavar="N", help="Other cases.")] = SEED,
    dtype_numbers: Annotated[
        int | None,
        typer.Option("--dtype-numbers", "-dt", metavar="N", help="Ordinary cases for each dtype."),
    ] = None,
    extra_numbers: Annotated[
        str | None,
        typer.Option("--extra-numbers", "-en", metavar="N", help="Boundary cases, or all."),
    ] = None,
    dtype: Annotated[
        str | None, typer.Option("--dtype", "-df", metavar="LIST", help="Only these dtypes.")
    ] = None,
) -> None:
    """Expand an ATK design into a case file, with boundary cases."""
    source = design or file
    if source is None or (design and file):
        raise InputError("name one design")
    delivery.check([source, output, *map(Path, plugin or ())])
    report = expand(
        source,
        output,
        plugins=plugin or (),
        seed=seed,
        dtype_numbers=dtype_numbers,
        extra_numbers=None if extra_numbers is None else _count(extra_numbers),
        dtypes=split(dtype or ""),
    )
    delivery.deliver(report)


def _count(text: str) -> int | Literal["all"]:
    if text == "all":
        return "all"
    if not text.isdecimal() or len(text) > 30:
        raise InputError(f"--extra-numbers: {text[:40]!r} is neither a number nor all")
    return int(text)
