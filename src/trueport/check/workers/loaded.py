"""The files of code that this process has loaded, by whatever means."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

OURS = {"torch", "trueport", *sys.stdlib_module_names}


class LoadedCode:
    """Watches from its creation on."""

    def __init__(self) -> None:
        self._modules, self._libraries = {*sys.modules}, _libraries()
        self._size = _size_of_libraries()

    def news(self) -> frozenset[str]:
        """Since the last call."""
        return frozenset([*self._new_libraries(), *self._new_modules()])

    def _new_libraries(self) -> list[str]:
        before, self._size = self._size, _size_of_libraries()
        if before and before == self._size:  # the list would cost a small case half its time
            return []
        libraries = _libraries() - self._libraries
        self._libraries |= libraries
        return [*map(os.fsdecode, libraries)]

    def _new_modules(self) -> list[str]:
        if len(sys.modules) == len(self._modules):
            return []
        modules = sys.modules.copy()
        names = [
            each for each in modules.keys() - self._modules if each.partition(".")[0] not in OURS
        ]
        self._modules = {*modules}
        files = (getattr(modules[name], "__dict__", {}).get("__file__") for name in names)
        return [each for each in files if isinstance(each, str)]


def _libraries() -> set[bytes]:
    return {*re.findall(rb" r-xp [^/\n]*(/.*)", _about_self("maps"))}


def _size_of_libraries() -> list[bytes]:
    return re.findall(rb"VmLib:.*", _about_self("status"))


def _about_self(name: str) -> bytes:
    with suppress(OSError):  # only Linux tells
        return Path("/proc/self", name).read_bytes()
    return b""
