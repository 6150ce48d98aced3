"""A folder of saved answers: one `.npz` for each case, with an index in JSON. No torch here."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trueport.cases.model import Case
from trueport.cases.writer import spell_case
from trueport.errors import InputError, describe, located
from trueport.report.files import refuse_over

FORMAT = 1
INDEX = "index.json"
PLAIN_FIELDS = "seed", "outputs", "allows_tf32", "returns_wide"  # of a problem, saved as they are

_ITEM = re.compile(r"(input|input_final|output)(:(bin|txt))?")
_MAX_INDEX, _MAX_ARRAY = 64 << 20, 32 << 30


def check_items(items: Sequence[str]) -> None:
    for item in items:
        if not _ITEM.fullmatch(item):
            raise InputError(
                f"--save_data: {item[:40]!r} is not input, input_final or output, with :bin or "
                ":txt if wanted; --output_path names the folder"
            )


def has_outputs(items: Sequence[str]) -> bool:
    return any(item.startswith("output") for item in items)


def file_of(folder: Path, case: Case) -> Path:
    """The name follows all that the inputs and the reference's answer depend on."""
    written = {key: value for key, value in spell_case(case).items() if key != "standard"}
    digest = hashlib.blake2b(json.dumps(written, sort_keys=True).encode(), digest_size=6)
    return folder / f"case{case.id}-{digest.hexdigest()}.npz"


def read_index(folder: Path, case: Case, seed: int) -> dict[str, Any]:
    """Refuses what was saved for another case or seed."""
    path = file_of(folder, case)
    if not path.is_file():
        if not folder.is_dir():
            raise InputError(f"--load_data {folder}: no such folder")
        if any(folder.glob(f"case{case.id}-*.npz")):
            raise InputError(f"the case differs from the one that was saved in {folder}")
        raise InputError(f"nothing is saved for it in {folder}")
    with damage_refused(path), zipfile.ZipFile(path) as archive, archive.open(INDEX) as file:
        with located(path):
            refuse_over(_MAX_INDEX, archive.getinfo(INDEX).file_size, "a saved index")
            refuse_over(
                _MAX_ARRAY, max(each.file_size for each in archive.infolist()), "a saved array"
            )
        index: dict[str, Any] = json.loads(file.read())
        if index["format"] != FORMAT:
            raise InputError(f"{path} has format {index['format']}; this release reads {FORMAT}")
        if index["seed"] != seed:
            raise InputError(f"{path} was saved with --seed {index['seed']}, not {seed}")
        if not index["has_outputs"]:
            raise InputError(f"{path} holds only inputs; save with --save_data output")
    return index


@contextmanager
def damage_refused(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        *(zipfile.BadZipFile, zlib.error, OSError, EOFError, MemoryError, RuntimeError),
        *(ValueError, LookupError, TypeError, AttributeError),
    ) as error:
        raise InputError(f"{path} is damaged, or not trueport's: {describe(error)}") from None
