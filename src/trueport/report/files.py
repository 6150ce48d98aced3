"""Writing a file so that a failure leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trueport.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    # A pipe or a device, such as /dev/stdout, must be written to and never replaced.
    special = path.exists() and not path.is_file()
    target = path if special else path.resolve()
    draft = target if special else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            yield file
        if not special:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        if not special:
            draft.unlink(missing_ok=True)
