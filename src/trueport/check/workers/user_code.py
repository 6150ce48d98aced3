"""The user's own code, which only the command line can name."""

import sys
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.atk.plugins.loader import Plugins
from trueport.backends.library import load_library
from trueport.check.settings import Settings
from trueport.check.workers.loaded import OURS
from trueport.check.workers.user_files import digest
from trueport.errors import InputError
from trueport.torch_private import (
    find_operator,
    is_defined_by_torch,
    operator_behind,
    operator_names,
)

_UNLISTED = {"pydantic.type_adapter"}  # stored journals omit it, whether or not a kernel imports it


class UserCode:
    """Imports what the settings name, and remembers it: a case file may then refer to it."""

    def __init__(self, settings: Settings) -> None:
        self.modules: dict[str, ModuleType] = {}
        self._modules_before, stock = {*sys.modules, *_UNLISTED}, _stock_operators()
        for library in settings.load:
            self._load("--load", library)
        # Importing a library may also define more of torch's operators.
        defined = set(operator_names()) - stock if settings.load else ()
        self.operators = sorted(name for name in defined if not is_defined_by_torch(name))
        self.plugins = Plugins(settings.plugin)
        specs = {"--kernel": settings.kernel, "--reference": settings.reference}
        # Functions first: their modules may register the operator that the other flag names.
        found = {
            flag: self.find(flag, spec)
            for flag, spec in sorted(specs.items(), key=lambda item: "::" in (item[1] or ""))
            if spec
        }
        self.kernel, self.reference = found.get("--kernel"), found.get("--reference")

    @cached_property
    def stock_namespaces(self) -> set[str]:
        return {name.partition("::")[0] for name in _stock_operators()}

    def digests(self) -> dict[str, str]:
        """Of all that has been loaded, by which `--resume` knows that a kernel has changed."""
        files = {Path(each).name: each for each in torch.ops.loaded_libraries}
        for name, module in sys.modules.copy().items():
            is_new = name not in self._modules_before and name.partition(".")[0] not in OURS
            if is_new and "/" not in name:
                files[f"the module {name}"] = getattr(module, "__dict__", {}).get("__file__")
        return {"PyTorch's version": str(torch.__version__)} | {
            label: digest(Path(file))
            for label, file in files.items()
            if isinstance(file, str) and Path(file).is_file()
        }

    def _load(self, flag: str, library: str) -> ModuleType | None:
        module = load_library(flag, library)
        if module:
            self.modules[Path(library).stem if library.endswith(".py") else library] = module
        return module

    def find(self, flag: str, spec: str) -> Any:
        if "::" in spec:
            if (operator := find_operator(spec)) is None:
                raise InputError(f"{flag} {spec}: no such operator; --load names its library")
            return operator
        library, _, name = spec.rpartition(":")
        if not library or not name:
            raise InputError(
                f"{flag} {spec}: write package.module:function, file.py:function "
                "or namespace::operator.overload"
            )
        found: Any = self._load(flag, library)
        for part in name.split("."):
            found = getattr(found, part, None)
        if not callable(found):
            raise InputError(f"{flag} {spec}: {library} has no function {name}")
        return operator_behind(found)


@cache
def _stock_operators() -> frozenset[str]:
    """Those that this process had before it loaded anything."""
    return frozenset(operator_names())
