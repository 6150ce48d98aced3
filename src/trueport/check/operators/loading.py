"""The user's own code, which only the command line can name."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.errors import InputError, describe
from trueport.torch_private import Packet, operator_names

_SHARED_LIBRARIES = (".so", ".dylib")


class UserCode:
    """Imports what the user names, and remembers it: a case file may then refer to it."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.stock_namespaces = {name.partition("::")[0] for name in operator_names()}

    def load(self, flag: str, library: str) -> ModuleType | None:
        """Import a module or a Python file, or load a shared library."""
        path = Path(library)
        is_file = path.suffix in (".py", *_SHARED_LIBRARIES)
        if is_file and not path.is_file():
            raise InputError(f"{flag} {library}: no such file")
        try:
            if path.suffix in _SHARED_LIBRARIES:
                torch.ops.load_library(str(path.resolve()))
                return None
            module = _import_file(path.resolve()) if is_file else importlib.import_module(library)
        except (Exception, SystemExit) as error:
            raise InputError(f"{flag} {library}: cannot be loaded: {describe(error)}") from None
        self.modules[path.stem if is_file else library] = module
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
