"""The files of the user's own code, found without running any: its device may not be here."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trueport.backports import file_sha256
from trueport.check.settings import Settings, SweepSettings

_FILES = ".py", ".so", ".dylib"
_NATIVE = ".so", ".dylib", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp"  # to load or compile
_INSTALLED = "torch", "trueport"


def portable(settings: Settings) -> Settings:
    """With paths that hold wherever the files are unpacked."""
    return replace(
        settings,
        kernel=settings.kernel and _portable(settings.kernel),
        reference=settings.reference and _portable(settings.reference),
        load=tuple(map(_portable, settings.load)),
        plugin=tuple(map(os.path.relpath, settings.plugin)),
    )


def search_path() -> list[str]:
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [os.path.relpath(each) for each in folders]


def user_files(settings: Settings) -> set[Path]:
    """The named files, what they import of the user's own code, and native code beside either."""
    roots = [Path(), *map(Path, search_path())]
    specs = filter(None, (settings.kernel, settings.reference))
    libraries = [*settings.load, *(spec.rpartition(":")[0] for spec in specs if "::" not in spec)]
    named = [each for each in libraries if each.endswith(_FILES)] + [*settings.plugin]
    named += (*settings.examples, *settings.tests) if isinstance(settings, SweepSettings) else ()
    waiting = [file for each in named for file in _code_in(Path(each))]
    waiting += [
        file for each in libraries if not each.endswith(_FILES) for file in _module(each, roots)
    ]
    found: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) in found or not file.is_file():  # a worker says what is missing
            continue
        found.add(file)
        if file.suffix == ".py":
            waiting += [each for each in file.parent.iterdir() if each.suffix in _NATIVE]
            for name in _imports(file):
                waiting += _module(name, [file.parent, *roots])
    return found


def digest(file: Path) -> str:
    return file_sha256(file).hex()[:16]


def _portable(spec: str) -> str:
    library, colon, name = (spec, "", "") if spec.endswith(_FILES) else spec.rpartition(":")
    return os.path.relpath(library) + colon + name if library.endswith(_FILES) else spec


def _module(name: str, roots: list[Path]) -> Iterator[Path]:
    """The whole package, since it may import its parts by any means."""
    top = name.partition(".")[0]
    for root in roots if top.isidentifier() and top not in _INSTALLED else ():
        yield root / f"{top}.py"
        yield from root.glob(f"{top}.*so")
        yield from _code_in(root / top) if (root / top).is_dir() else ()


def _code_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [each for each in path.rglob("*") if each.suffix in (".py", *_NATIVE)]


def _imports(file: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, OSError):  # a worker says what is wrong with it
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module
