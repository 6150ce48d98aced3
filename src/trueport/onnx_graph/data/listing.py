"""The files that the user's paths stand for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from trueport.errors import InputError
from trueport.onnx_graph.data import images, npy, sentences
from trueport.onnx_graph.data.preprocess import ASK_FOR_TOKENIZER
from trueport.onnx_graph.data.text import JSON_SUFFIXES, read_lines
from trueport.report.text import counted, listed


def list_files(paths: Sequence[Path], *, is_text: bool) -> tuple[list[Path], list[Path]]:
    """The files of samples in a fixed order, and the others.

    Without text, they are images or arrays, whichever there are more of.
    """
    found, usable = [], []
    for path in paths:
        files = list(_files(path, is_text))
        found += files
        usable += _texts(path, files) if is_text else _images_and_arrays(path, files)
    pictures = _with_suffix(usable, images.SUFFIXES)
    others = _with_suffix(usable, npy.SUFFIXES | sentences.SUFFIXES)
    chosen = max(pictures, others, key=len)
    is_chosen = set(chosen)
    return chosen, [file for file in found if file not in is_chosen]


def _texts(path: Path, files: list[Path]) -> list[Path]:
    if usable := _with_suffix(files, sentences.SUFFIXES):
        return usable
    raise InputError(f"{path}: --tokenizer takes sentences in .txt, .jsonl or .json files")


def _images_and_arrays(path: Path, files: list[Path]) -> list[Path]:
    # JSON beside images or arrays holds their labels.
    for suffixes in (images.SUFFIXES | npy.SUFFIXES, JSON_SUFFIXES):
        if usable := _with_suffix(files, suffixes):
            return usable
    if files == [path]:
        raise InputError(f"{path}: not a folder, an image, .npy, .npz, JSON or a .txt of paths")
    names = listed([file.name for file in files], 3)
    others = f", only {counted(len(files), 'other file')} ({names})" if files else ""
    hint = f"; {ASK_FOR_TOKENIZER}" if _with_suffix(files, {".txt"}) else ""
    raise InputError(f"{path}: holds no images, .npy or .npz files{others}{hint}")


def _with_suffix(files: list[Path], suffixes: set[str]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _files(path: Path, is_text: bool) -> Iterator[Path]:
    try:
        if path.is_dir():
            yield from _walk(path, set())
        elif path.suffix.lower() == ".txt" and not is_text:
            yield from _named_in(path)
        else:
            path.stat()
            yield path
    except OSError as error:
        hint = f"; {ASK_FOR_TOKENIZER}" if " " in path.name and not is_text else ""
        name = str(error.filename)[:500]
        raise InputError(f"{name}: cannot read: {error.strerror}{hint}") from None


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
    for place, name in read_lines(index, "a list of paths"):
        path = next(filter(os.path.isfile, (index.parent / name, Path(name))), None)
        if path is None:
            is_path = Path(name).suffix.lower() in images.SUFFIXES | npy.SUFFIXES | JSON_SUFFIXES
            hint = "" if is_path else f"; {ASK_FOR_TOKENIZER}"
            raise InputError(f"{place}: there is no file {name[:200]!r}{hint}")
        yield path
