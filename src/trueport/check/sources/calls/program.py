"""The user's program: running it in this process, and what another process needs of it."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import torch

from trueport.backports import chdir
from trueport.check.codes import CODES
from trueport.errors import describe
from trueport.report import Finding
from trueport.torch_private import Overload, registering_files

# Whoever registers a device in Python registers one of these.
_OF_EVERY_DEVICE = torch.ops.aten._copy_from.default, torch.ops.aten.empty.memory_format


def run_script(script: Path, arguments: Sequence[str]) -> Finding | None:
    """As `python script.py` would. A finding if it fails; Ctrl-C passes through."""
    argv, path = sys.argv, list(sys.path)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        with chdir(Path.cwd()):  # so that our own files go where they were asked for
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as error:
        return _failure(script, f"exited with {error.code!r}") if error.code else None
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        return _failure(script, f"raised {describe(error)}")
    finally:
        sys.argv, sys.path[:] = argv, path
    return None


def _failure(script: Path, message: str) -> Finding:
    return CODES.finding("script-failed", str(script), f"the script {message}")


def libraries_behind(operator: Overload, backend: str) -> list[str]:
    """What `--load` must name, to have an operator and a device that this program has."""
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
