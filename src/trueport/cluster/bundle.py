"""Files that travel to a worker, where they lie as they did around the working directory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trueport.backports import chdir
from trueport.errors import InputError


class FileBundle:
    def __init__(self, files: Iterable[Path]) -> None:
        self._home = Path.cwd()
        try:
            self._contents = {_absolute(path): path.read_bytes() for path in files}
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within it, each file is found by its path relative to the working directory."""
        with tempfile.TemporaryDirectory(prefix="trueport-") as root:
            for path, content in self._contents.items():
                copy = Path(root, *path.parts[1:])
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            (home := Path(root, *self._home.parts[1:])).mkdir(parents=True, exist_ok=True)
            with chdir(home):
                yield


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))  # links are not followed: they do not travel
