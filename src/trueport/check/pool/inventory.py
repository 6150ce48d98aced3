"""The code that a worker has loaded, by which `--resume` knows that an installed kernel changed."""

import sys
from collections.abc import Collection
from pathlib import Path

import torch

from trueport.check.messages import Code
from trueport.check.user_files import digest

_OURS = {"torch", "trueport", *sys.stdlib_module_names}


def inventory(known: Collection[str]) -> Code:
    """Of torch's version, of shared libraries, and of modules besides the `known` ones."""
    files = {Path(each).name: each for each in torch.ops.loaded_libraries}
    for name, module in sys.modules.copy().items():
        if name not in known and name.partition(".")[0] not in _OURS and "/" not in name:
            files[f"the module {name}"] = getattr(module, "__dict__", {}).get("__file__")
    digests = {
        label: digest(Path(file))
        for label, file in files.items()
        if isinstance(file, str) and Path(file).is_file()
    }
    return Code({"PyTorch's version": str(torch.__version__)} | digests)
