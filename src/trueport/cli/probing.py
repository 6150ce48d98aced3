"""The options that `check` and `sweep` share."""

from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def split(names: str) -> list[str]:
    return names.replace(",", " ").split()


Load = Annotated[
    list[str] | None,
    option("LIBRARY", "A module, Python file or shared library to load first. Repeatable."),
]
Backend = Annotated[
    str, option("NAME", "The torch device that the kernel runs on: cpu, cuda:1, npu, mps.")
]
Probes = Annotated[
    str | None,
    option("LIST", "Some of values,memory,layout,contract,state,special,gradients. Default: all."),
]
Jobs = Annotated[
    int | None, option("N", "Workers. Default: one for each core, or one on an accelerator.")
]
Timeout = Annotated[float, option("SECONDS", "How long one call may take.")]
