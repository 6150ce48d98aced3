"""Refusing a bad output path before a long run, not after it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from trueport.errors import InputError


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"{outputs[-1]}: named for two outputs")
    for path in outputs:
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write a file there")
    existing = [path for path in outputs if path.is_file()]
    for source in inputs:
        if any(source.exists() and source.samefile(path) for path in existing):
            raise InputError(f"{source}: is an input of this command: write to another file")
