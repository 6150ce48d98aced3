"""Plain values, names and imports as Python source. Users' text appears only in literals."""

import inspect
import keyword
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import torch

from trueport.backends.library import from_start
from trueport.tensors.arguments import Slot


class UnspellableError(Exception):
    """Something that takes more than a few lines to repeat, such as a plugin's executor."""


def literal(value: Any, names: Sequence[str] = ()) -> str:
    if isinstance(value, Slot):
        return names[value.index]
    if isinstance(value, list | tuple):
        members = ", ".join(literal(each, names) for each in value)
        return (
            f"[{members}]" if isinstance(value, list) else f"({members}{',' * (len(value) == 1)})"
        )
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v, names)}' for k, v in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}torch.{abs(value)}"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    return repr(str(value) if isinstance(value, torch.device) else value)


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII)) and not keyword.iskeyword(text)


def dotted(name: str) -> str:
    if not all(map(is_name, name.split("."))):
        raise UnspellableError
    return name


def loading(library: str) -> list[str]:
    """The lines that load a module, a Python file or a shared library."""
    path = from_start(library)
    if path.suffix in (".so", ".dylib"):
        return [f"torch.ops.load_library({str(path)!r})"]
    name, root = library, from_start()
    if path.suffix == ".py":  # it may have been imported as part of a package
        loaded = (key for key, each in list(sys.modules.items()) if file_of(each) == str(path))
        name = next((each for each in loaded if all(map(is_name, each.split(".")))), path.stem)
        root = path.parents[name.count(".") + (path.stem == "__init__")]
    return [f"sys.path.insert(0, {str(root)!r})", f"importlib.import_module({name!r})"]


def file_of(module: Any) -> Any:
    return inspect.getattr_static(module, "__file__", None)  # lazy modules must stay so
