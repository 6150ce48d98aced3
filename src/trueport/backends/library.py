"""Loading the code that `--load` names."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

import torch

from trueport.errors import InputError, describe

_SHARED_LIBRARIES = (".so", ".dylib")

_start = Path()


def start_in(folder: Path) -> None:
    """A worker's paths are from there, even once the user's code has changed the directory."""
    global _start
    os.chdir(_start := folder)
    sys.path.append(str(folder))  # the user's modules may lie there


def from_start(path: str | os.PathLike[str] = "") -> Path:
    return (_start / path).resolve()


def load_library(flag: str, library: str) -> ModuleType | None:
    """Import a module or a Python file, or load a shared library."""
    path, suffix = from_start(library), Path(library).suffix
    is_file = suffix in (".py", *_SHARED_LIBRARIES)
    if is_file and not path.is_file():
        raise InputError(f"{flag} {library}: no such file")
    try:
        if suffix in _SHARED_LIBRARIES:
            torch.ops.load_library(str(path))
            return None
        return _import_file(path) if is_file else importlib.import_module(library)
    except (Exception, SystemExit) as error:
        raise InputError(f"{flag} {library}: cannot be loaded: {describe(error)}") from None


def _import_file(path: Path) -> ModuleType:
    # Importing a file twice would register its operators twice.
    names = [path.stem, str(path).replace(".", "_")]
    for name in names:
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    name = names[path.stem in sys.modules]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.path.insert(0, str(path.parent))  # for the files that lie beside it
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
