"""Running the source of a problem or an answer from files, which `triton.jit` needs."""

import importlib
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.check.sources.generated.submission import Files, Submission


class MissingEntry(Exception):
    """The code does not define what its harness calls."""


def write(files: Files, folder: Path) -> None:
    for name, content in files:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        linecache.checkcache(str(path))
    importlib.invalidate_caches()


def new_module(name: str, path: Path) -> ModuleType:
    """Known to `sys.modules`, where dataclasses and `inspect` look for it."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    return module


def run_file(path: Path, module: ModuleType) -> ModuleType:
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def member(module: ModuleType, name: str) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        raise MissingEntry(f"it defines no {name}")
    return found


def entry_of(
    submission: Submission, folder: Path, module: ModuleType | None = None
) -> Callable[..., Any]:
    """Its files may import each other, by name or relatively."""
    file, _, name = submission.entry.partition("::")
    write(submission.files, folder)
    path = folder / file
    module = module or new_module("answer", path)
    module.__file__ = str(path)
    if len(submission.files) > 1:
        sys.path[:0] = dict.fromkeys([str(folder), str(path.parent)])
        new_module("answer_files", folder).__path__ = [str(folder)]
        module.__package__ = ".".join(["answer_files", *Path(file).parent.parts])
    return member(run_file(path, module), name)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """What is drawn or seeded inside leaves the host's generator as it was."""
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
