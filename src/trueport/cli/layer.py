"""`trueport layer`."""

from pathlib import Path
from typing import Annotated

import typer

from trueport.cli.output import Delivery, Verdict, reporting
from trueport.errors import InputError
from trueport.report.destinations import LAYER

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Generate and audit PyTorch's in-place and view layer, and lint schemas.",
)

Schemas = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="SCHEMAS...",
        help="Text files, native_functions.yaml, C++ or Python files. With none, --namespace is "
        "read from torch.",
    ),
]
Namespace = Annotated[
    str | None, typer.Option(metavar="NAME", help="The namespace of schemas that name none.")
]
Load = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LIBRARY", help="A module, Python file or shared library to load first. Repeatable."
    ),
]


@app.command("generate")
@reporting
def generate_command(
    delivery: Delivery,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="LAYER.cpp", help="The file to write.")
    ],
    schemas: Schemas = None,
    namespace: Namespace = None,
    load: Load = None,
    typed: Annotated[
        bool,
        typer.Option("--typed", help="Write typed kernels, which must match the backend's in C++."),
    ] = False,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="OP", help="Give this operator no kernel. May hold *. Repeatable."),
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OP=OPTION",
            help="non-differentiable, changes-dtype, fallthrough, checked, writes:ARGUMENT, "
            "const-ref or type:ARGUMENT:C++TYPE. Repeatable.",
        ),
    ] = None,
) -> None:
    """Write the C++ that bumps versions and records views for a library's operators."""
    from trueport.layer import generate

    delivery.check([*(schemas or ()), *map(Path, load or ())], [(output, LAYER)])
    report = generate(
        schemas or (),
        output,
        namespace=namespace,
        load=load or (),
        typed=typed,
        exclude=exclude or (),
        options=_table(option or []),
    )
    delivery.deliver(report)


@app.command("audit")
@reporting
def audit_command(
    delivery: Verdict,
    layer: Annotated[
        Path, typer.Argument(metavar="LAYER.cpp", help="A layer from torchgen or from trueport.")
    ],
    schemas: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The file's schemas. Default: the installed torch's. Repeatable."
        ),
    ] = None,
    load: Load = None,
) -> None:
    """Hold each kernel of a generated layer against its schema."""
    from trueport.layer import audit

    delivery.check([layer, *(schemas or ()), *map(Path, load or ())])
    delivery.deliver(audit(layer, schemas=schemas or (), load=load or ()))


@app.command("lint")
@reporting
def lint_command(
    delivery: Verdict,
    schemas: Schemas = None,
    namespace: Namespace = None,
    load: Load = None,
) -> None:
    """Find missing and broken alias marks, and forms that torch.compile refuses."""
    from trueport.layer import lint

    delivery.check([*(schemas or ()), *map(Path, load or ())])
    delivery.deliver(lint(schemas or (), namespace=namespace, load=load or ()))


def _table(options: list[str]) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for option in options:
        operator, _, word = option.partition("=")
        if not (operator and word):
            raise InputError(f"--option {option}: write OP=OPTION, such as bits=non-differentiable")
        table.setdefault(operator, []).append(word)
    return table
