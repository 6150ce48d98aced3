"""Finding the samples among a folder's files."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trueport.errors import InputError
from trueport.int8.data import images, npy
from trueport.int8.wording import counted, listed, located
from trueport.report.files import read_within

MAX_LIST_BYTES = 256 << 20


@dataclass(frozen=True)
class Listing:
    """Images or arrays, whichever there are more of, in a fixed order."""

    samples: list[Path]
    are_images: bool
    strays: list[Path]


def list_files(paths: Sequence[Path]) -> Listing:
    found = []
    for path in paths:
        files = list(_files(path))
        if not any(file.suffix.lower() in images.SUFFIXES | npy.SUFFIXES for file in files):
            if files == [path]:
                raise InputError(f"{path}: not a folder, an image, .npy, .npz or a .txt of paths")
            names = listed([file.name for file in files], 3)
            others = f", only {counted(len(files), 'other file')} ({names})" if files else ""
            raise InputError(f"{path}: holds no images, .npy or .npz files{others}")
        found += files
    pictures, arrays = (
        [file for file in found if file.suffix.lower() in suffixes]
        for suffixes in (images.SUFFIXES, npy.SUFFIXES)
    )
    samples = max(pictures, arrays, key=len)
    chosen = set(samples)
    return Listing(samples, samples is pictures, [file for file in found if file not in chosen])


def _files(path: Path) -> Iterator[Path]:
    try:
        if path.is_dir():
            yield from _walk(path, set())
        elif path.suffix.lower() == ".txt":
            yield from _named_in(path)
        else:
            path.stat()
            yield path
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from None


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, once each, and skips what is hidden, such as macOS's ._ files."""
    seen.add(folder.resolve())
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 - names sort faster than paths
        if name.startswith("."):
            continue
        if not (path := folder / name).is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _named_in(index: Path) -> Iterator[Path]:
    """One path to a line, relative to the list or else to the working folder."""
    with located(index):
        content = read_within(index, MAX_LIST_BYTES, "a list of paths")
    lines = content.decode(json.detect_encoding(content), "replace").splitlines()
    for number, name in enumerate(map(str.strip, lines), 1):
        if name:
            path = next(filter(os.path.isfile, (index.parent / name, Path(name))), None)
            if path is None:
                raise InputError(f"{index}: line {number}: there is no file {name[:200]!r}")
            yield path
