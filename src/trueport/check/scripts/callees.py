"""Python source for a case's kernel and reference. Users' text appears in it only as literals."""

import inspect
import keyword
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from trueport.check.binding import Bound, is_module
from trueport.check.problem import Problem
from trueport.check.settings import Settings
from trueport.tensors.arguments import Slot
from trueport.torch_private import Overload


class UnspellableError(Exception):
    """A module, or a plugin's executor, which takes more than a call to repeat."""


@dataclass(frozen=True)
class Callees:
    settings: Settings
    problem: Problem
    reference: Bound | None
    name: str  # of the function that the case names, which serves where no option names one

    @property
    def kernel(self) -> Bound:
        return _plain(self.problem.kernel)

    def loading(self) -> list[str]:
        """The lines that make the user's code and devices known."""
        specs = [each for each in (self.settings.kernel, self.settings.reference) if each]
        libraries = [*self.settings.load, *(s.rpartition(":")[0] for s in specs if "::" not in s)]
        lines = list(dict.fromkeys(line for each in libraries for line in _loading(each)))
        modules = [
            name for name in ("importlib", "sys") if any(f"{name}." in each for each in lines)
        ]
        return [
            *(f"import {name}" for name in modules),
            "import torch",
            *[""] * bool(lines),
            *lines,
        ]

    def kernel_call(self, names: Sequence[str], device: torch.device) -> str:
        bound = self.kernel if device.type == "cpu" else self.kernel.on(device)
        return self._call(bound, self.settings.kernel or self.settings.reference, names)

    def reference_call(self, names: Sequence[str]) -> str:
        return self._call(_plain(self.reference), self.settings.reference, names)

    def _call(self, bound: Bound, spec: str | None, names: Sequence[str]) -> str:
        arguments = [literal(each, names) for each in bound.args]
        for name, value in bound.kwargs.items():
            spelled = literal(value, names)
            arguments.append(f"{name}={spelled}" if is_name(name) else f"**{{{name!r}: {spelled}}}")
        return f"{self._callee(bound.function, spec)}({', '.join(arguments)})"

    def _callee(self, function: Any, spec: str | None) -> str:
        if isinstance(function, Overload):
            return _dotted(f"torch.ops.{function}")
        if spec:
            library, _, name = spec.rpartition(":")
            module = Path(library).stem if library.endswith(".py") else library
            return f"importlib.import_module({module!r}).{_dotted(name)}"
        if not self.name.startswith("torch."):
            raise UnspellableError
        return _dotted(self.name)


def literal(value: Any, names: Sequence[str] = ()) -> str:
    if isinstance(value, Slot):
        return names[value.index]
    if isinstance(value, list | tuple):
        members = ", ".join(literal(each, names) for each in value)
        return (
            f"[{members}]" if isinstance(value, list) else f"({members}{',' * (len(value) == 1)})"
        )
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}torch.{abs(value)}"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    return repr(str(value) if isinstance(value, torch.device) else value)


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII)) and not keyword.iskeyword(text)


def _plain(function: Any) -> Bound:
    if not isinstance(function, Bound) or is_module(function.function):
        raise UnspellableError
    return function


def _dotted(name: str) -> str:
    if not all(map(is_name, name.split("."))):
        raise UnspellableError
    return name


def _loading(library: str) -> list[str]:
    path = Path(library).resolve()
    if path.suffix in (".so", ".dylib"):
        return [f"torch.ops.load_library({str(path)!r})"]
    name, root = library, Path.cwd()
    if path.suffix == ".py":  # it may have been imported as part of a package
        loaded = (key for key, each in list(sys.modules.items()) if _file_of(each) == str(path))
        name = next((each for each in loaded if all(map(is_name, each.split(".")))), path.stem)
        root = path.parents[name.count(".") + (path.stem == "__init__")]
    return [f"sys.path.insert(0, {str(root)!r})", f"importlib.import_module({name!r})"]


def _file_of(module: Any) -> Any:
    return inspect.getattr_static(module, "__file__", None)  # lazy modules must stay so
