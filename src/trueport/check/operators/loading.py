"""The user's own code, which only the command line can name."""

from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.backends.library import load_library
from trueport.errors import InputError
from trueport.torch_private import Packet, operator_names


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


def find_operator(qualified: str) -> Any:
    """The overload, or all overloads, of `namespace::name.overload`. None if there is none."""
    namespace, _, rest = qualified.partition("::")
    name, _, overload = rest.partition(".")
    if not (namespace.isidentifier() and name.isidentifier()):
        return None
    packet = getattr(getattr(torch.ops, namespace, None), name, None)
    if not isinstance(packet, Packet) or (overload and overload not in packet.overloads()):
        return None
    return getattr(packet, overload) if overload else packet
