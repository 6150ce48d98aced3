"""The user's own code, which only the command line can name."""

from pathlib import Path
from types import ModuleType
from typing import Any

from trueport.backends.library import load_library
from trueport.errors import InputError
from trueport.torch_private import operator_names


class UserCode:
    """Imports what the user names, and remembers it: a case file may then refer to it."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.stock_namespaces = {name.partition("::")[0] for name in operator_names()}

    def load(self, flag: str, library: str) -> ModuleType | None:
        """Import a module or a Python file, or load a shared library."""
        module = load_library(flag, library)
        if module:
            self.modules[Path(library).stem if library.endswith(".py") else library] = module
        return module

    def function(self, flag: str, spec: str) -> Any:
        """What `package.module:function` or `file.py:function` names."""
        library, _, name = spec.rpartition(":")
        if not library or not name:
            raise InputError(
                f"{flag} {spec}: write package.module:function, file.py:function "
                "or namespace::operator.overload"
            )
        found: Any = self.load(flag, library)
        for part in name.split("."):
            found = getattr(found, part, None)
        if not callable(found):
            raise InputError(f"{flag} {spec}: {library} has no function {name}")
        return found
