"""Where in the user's program a call comes from."""

import sys
import sysconfig
from pathlib import Path
from types import FrameType

import torch

import trueport

_LIBRARIES = (
    *(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")),
    *(str(Path(each.__file__ or "").parent) for each in (torch, trueport)),
    "<",
)


def current_place() -> str:
    """Such as "layer1.0.conv1 (Conv2d), train.py:12". It reads the stack, so it needs no hooks."""
    modules: list[torch.nn.Module] = []
    line = ""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code.co_name == "forward" and isinstance(
            own := frame.f_locals.get("self"), torch.nn.Module
        ):
            modules.append(own)
        if not line and not code.co_filename.startswith(_LIBRARIES):
            line = f"{_shortened(Path(code.co_filename))}:{frame.f_lineno}"
        frame = frame.f_back
    return ", ".join(filter(None, [_module_name(modules) if modules else "", line]))


def _module_name(modules: list[torch.nn.Module]) -> str:
    """They are in order from the innermost."""
    kind = type(modules[0]).__name__
    for outer in reversed(modules[1:]):
        if path := next((name for name, each in outer.named_modules() if each is modules[0]), ""):
            return f"{path} ({kind})"
    return kind


def _shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
