"""The options that also have ATK's names."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(names: str, metavar: str, text: str) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=text)


Plugin = Annotated[
    list[str] | None,
    _option("--plugin -p", "PATH", "An ATK plugin, or a folder of them. Repeatable."),
]
CaseFile = Annotated[list[Path] | None, _option("-c", "FILE", "A case file, as ATK names it.")]
Start = Annotated[
    int | None, _option("--start -s", "N", "Begin at this position in each file. The first is 0.")
]
End = Annotated[int | None, _option("--end -e", "N", "Stop before this position in each file.")]
WhiteList = Annotated[
    str | None,
    _option(
        "--white_list -wl", "JSON", "Only these ids, such as [3,[10,20]]. A pair lacks its end."
    ),
]
BlackList = Annotated[str | None, _option("--black_list -bl", "JSON", "All but these ids.")]
Sample = Annotated[
    int | None, _option("--sample -rn", "N", "Only this many cases, chosen by the seed.")
]
Timeout = Annotated[float, _option("--timeout -to", "SECONDS", "How long one call may take.")]
SaveData = Annotated[
    list[str] | None,
    _option(
        "--save_data --save-data",
        "ITEM",
        "Save the input, or the reference's output too. Repeatable.",
    ),
]
OutputPath = Annotated[
    Path, _option("--output_path --output-path -o", "FOLDER", "Where --save_data saves.")
]
LoadData = Annotated[
    Path | None,
    _option("--load_data --load-data", "FOLDER", "Compare with the outputs saved there."),
]
