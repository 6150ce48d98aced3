"""What another process must load, to have an operator and a device that this program has."""

import inspect
import sys
from pathlib import Path

import torch

from trueport.torch_private import Overload, registering_files

# Whoever registers a device in Python registers one of these.
_OF_EVERY_DEVICE = torch.ops.aten._copy_from.default, torch.ops.aten.empty.memory_format


def libraries_behind(operator: Overload, backend: str) -> list[str]:
    """As `--load` takes them."""
    operators = [*(_OF_EVERY_DEVICE if backend != "cpu" else ()), operator]
    files = dict.fromkeys(file for each in operators for file in registering_files(each))
    shared = sorted(torch.ops.loaded_libraries) if operator.namespace != "aten" else []
    return [*filter(None, map(_loadable, files)), *shared]


def _loadable(file: str) -> str | None:
    for name, module in list(sys.modules.items()):
        if inspect.getattr_static(module, "__file__", None) == file and name != "__main__":
            return name if "." in name else str(Path(file).resolve())
    # It is the program itself, which without a guard would run again.
    is_guarded = Path(file).is_file() and b"if __name__ ==" in Path(file).read_bytes()
    return str(Path(file).resolve()) if is_guarded else None
