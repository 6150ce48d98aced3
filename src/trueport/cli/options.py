"""The options that `check`, `sweep` and `watch` share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from trueport.check.codes import PROBES
from trueport.check.settings import Settings
from trueport.errors import InputError


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def split(names: str) -> list[str]:
    return names.replace(",", " ").split()


def size_in_bytes(size: str) -> int:
    found = re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", size.strip().lower())
    if not found:
        raise InputError(f"--max-memory: {size!r} is not a size such as 512MiB or 16GiB")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


DEFAULT_MEMORY = f"{Settings.max_memory >> 30}GiB"

Load = Annotated[
    list[str] | None,
    option("LIBRARY", "A module, Python file or shared library to load first. Repeatable."),
]
Backend = Annotated[
    str, option("NAME", "Where the kernel runs: a torch device, compile, onnxruntime or meta.")
]
Probes = Annotated[
    str | None,
    option("LIST", f"Some of {','.join(PROBES)}. Default: all."),
]
Jobs = Annotated[
    int | None,
    option(
        "N",
        "Workers, spread over the devices. Default: one for each core, or one on an accelerator.",
    ),
]
Ray = Annotated[
    str | None, option("ADDRESS", "Run on this Ray cluster: auto, HOST:PORT or ray://HOST:PORT.")
]
Timeout = Annotated[float, option("SECONDS", "How long one call may take.")]
MaxMemory = Annotated[str, option("SIZE", "Skip a case that needs more memory than this to check.")]
Shrink = Annotated[
    Path | None, option("FOLDER", "Save each error there, as a small case and a script.")
]
