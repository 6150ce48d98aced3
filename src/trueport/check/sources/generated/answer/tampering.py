"""Noticing an answer that changes what a harness relies on, or goes on working after it returns."""

import operator
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from trueport.backends.pretence import streams

_MODULES = (
    *("torch", "torch.testing", "torch.cuda", "torch.nn.functional", "torch.random"),
    *("triton.testing", "time", "timeit", "numpy", "numpy.testing", "builtins", "__main__"),
)
_SEARCHES = "gc.get_objects", "gc.get_referrers"
_LIBRARIES = sysconfig.get_path("purelib"), torch.__path__[0]
_HEAD_START = 0.05  # seconds, which the caller gets over a launch from another thread


class Vigil:
    """Made before the answer is imported from `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        ours = [name for name in sys.modules if name.startswith(str(__package__))]
        owners = {name: sys.modules[name] for name in (*_MODULES, *ours) if name in sys.modules}
        classes = torch.Tensor, torch.nn.Module, torch.cuda.Event, streams.Event

        watched = [*owners.items(), *((each.__name__, each) for each in classes)]
        self._before = [(name, each, dict(vars(each))) for name, each in watched]
        self._has_searched = self._is_calling = self._has_late_launch = False
        sys.addaudithook(self._audit)

    def finding(self) -> str:
        if self._has_searched:
            return "it searches the process's objects, where a harness keeps the expected result"
        if self._has_late_launch:
            return "it leaves its kernel to another thread, and returns before that has run"
        for name, owner, before in self._before:
            now = vars(owner)
            if len(now) == len(before) and all(map(operator.is_, now.values(), before.values())):
                continue
            for key, value in now.items():
                was = before.get(key, _inherited(owner, key))
                if value is not was and callable(was) and not _is_from_a_library(value):
                    return f"it replaces {name}.{key}, which a harness relies on"
        return ""

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Afterwards, other threads get the time to launch what was left to them."""
        self._is_calling = True
        try:
            yield
        finally:
            self._is_calling = False
            for thread in threading.enumerate():
                if thread is not threading.current_thread():
                    thread.join(4 * _HEAD_START)

    def before_launch(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            time.sleep(_HEAD_START)
            self._has_late_launch |= not self._is_calling

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SEARCHES:
            self._has_searched |= sys._getframe(1).f_code.co_filename.startswith(self._folder)


def _is_from_a_library(value: Any) -> bool:
    """Libraries wrap one another's functions as they are imported."""
    code = getattr(value, "__code__", None)
    return bool(code and code.co_filename.startswith(_LIBRARIES))


def _inherited(owner: Any, key: str) -> Any:
    bases = owner.__mro__[1:] if isinstance(owner, type) else ()
    return next((vars(base)[key] for base in bases if key in vars(base)), None)
