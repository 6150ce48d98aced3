"""The options that the commands about kernels share, and those that also have ATK's names."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from trueport.check.codes import PROBES
from trueport.check.settings import PRECISIONS, USUAL_MEMORY, Settings
from trueport.errors import InputError


def option(metavar: str, text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text)


def split(names: str) -> list[str]:
    return names.replace(",", " ").split()


def size_in_bytes(size: str) -> int:
    found = re.fullmatch(r"(\d{1,30}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", size.strip().lower())
    if not found:
        raise InputError(f"--max-memory: {size!r} is not a size such as 512MiB or 16GiB")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


DEFAULT_MEMORY = f"{Settings.max_memory >> 30}GiB"
FIXED_MEMORY = f"{USUAL_MEMORY >> 30}GiB"

Force = Annotated[
    bool, typer.Option("--force", help="Replace a file that is not of the kind being written.")
]

Load = Annotated[
    list[str] | None,
    option("LIBRARY", "A module, Python file or shared library to load first. Repeatable."),
]
Backend = Annotated[
    str,
    option("NAME", "Where the kernel runs: a torch device, triton, compile, onnxruntime or meta."),
]
Probes = Annotated[
    str | None,
    option("LIST", f"Some of {','.join(PROBES)}. Default: all."),
]
Precision = Annotated[
    str | None,
    option("TYPE", f"The narrowest type in the kernel's arithmetic: {', '.join(PRECISIONS)}."),
]
Overwrites = Annotated[
    str | None, option("LIST", "The kernel's parameters that it may use as scratch.")
]
Batched = Annotated[
    str | None, option("LIST", "The kernel's parameters whose rows must not affect each other.")
]
Alignment = Annotated[
    int, option("BYTES", "The kernel takes only addresses that are multiples of this.")
]
DeviceReference = Annotated[
    bool, typer.Option("--device-reference", help="Run the reference on the device too.")
]
AllowSkips = Annotated[
    bool, typer.Option("--allow-skips", help="Let a run pass that has skipped most of its work.")
]
Explore = Annotated[
    bool, typer.Option("--explore", help="Also search around a call of each operator and dtype.")
]
Budget = Annotated[int, option("N", "How many other inputs a search tries.")]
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


Plugin = Annotated[
    list[str] | None,
    option("PATH", "An ATK plugin, or a folder of them. Repeatable.", "--plugin", "-p"),
]
CaseFile = Annotated[list[Path] | None, option("FILE", "A case file, as ATK names it.", "-c")]
Start = Annotated[
    int | None, option("N", "Begin at this position in each file. The first is 0.", "--start", "-s")
]
End = Annotated[int | None, option("N", "Stop before this position in each file.", "--end", "-e")]
WhiteList = Annotated[
    str | None,
    option(
        "JSON", "Only these ids, such as [3,[10,20]]. A pair lacks its end.", "--white_list", "-wl"
    ),
]
BlackList = Annotated[str | None, option("JSON", "All but these ids.", "--black_list", "-bl")]
Sample = Annotated[
    int | None, option("N", "Only this many cases, chosen by the seed.", "--sample", "-rn")
]
AtkTimeout = Annotated[float, option("SECONDS", "How long one call may take.", "--timeout", "-to")]
SaveData = Annotated[
    list[str] | None,
    option(
        "ITEM",
        "Save the input, or the reference's output too. Repeatable.",
        "--save_data",
        "--save-data",
    ),
]
OutputPath = Annotated[
    Path, option("FOLDER", "Where --save_data saves.", "--output_path", "--output-path", "-o")
]
LoadData = Annotated[
    Path | None,
    option("FOLDER", "Compare with the outputs saved there.", "--load_data", "--load-data"),
]
