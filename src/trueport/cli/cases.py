"""`trueport cases`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from trueport.cases import expand
from trueport.cases.designs.run import SEED
from trueport.cli.options import Plugin, option, split
from trueport.cli.output import Delivery, reporting
from trueport.errors import InputError
from trueport.report.destinations import CASES


@reporting
def cases_command(
    delivery: Delivery,
    output: Annotated[Path, option("CASES.json", "The file to write.", "--output", "-o")],
    design: Annotated[
        Path | None, typer.Argument(metavar="DESIGN.yaml", help="An ATK design.")
    ] = None,
    file: Annotated[
        Path | None, option("DESIGN.yaml", "The design, as ATK names it.", "-f")
    ] = None,
    plugin: Plugin = None,
    seed: Annotated[int, option("N", "Other cases.", "--seed", "-s")] = SEED,
    dtype_numbers: Annotated[
        int | None, option("N", "Ordinary cases for each dtype.", "--dtype-numbers", "-dt")
    ] = None,
    extra_numbers: Annotated[
        str | None, option("N", "Boundary cases, or all.", "--extra-numbers", "-en")
    ] = None,
    dtype: Annotated[str | None, option("LIST", "Only these dtypes.", "--dtype", "-df")] = None,
) -> None:
    """Expand an ATK design into a case file, with boundary cases."""
    source = design or file
    if source is None or (design and file):
        raise InputError("name one design")
    delivery.check([source, *map(Path, plugin or ())], [(output, CASES)])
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
