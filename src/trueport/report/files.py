"""Whole files: read within a limit, and written so that a failure leaves the old one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trueport.errors import InputError


def read_within(path: Path, most: int, kind: str) -> bytes:
    """`most` is in bytes, and `kind` names the file in the refusal. OSError is the caller's."""
    refuse_over(most, path.stat().st_size, kind)
    content = bytearray()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):  # a pipe has no size
            content += piece
            refuse_over(most, len(content), kind)
    return bytes(content)


def refuse_over(most: int, size: int, kind: str) -> None:
    if size > most:
        limit = f"{most >> 30} GiB" if most >> 30 else f"{most >> 20} MiB"
        raise InputError(f"larger than {limit}, the limit for {kind}")


def is_read_only(path: Path) -> bool:
    """By its mode, which binds neither root nor a rename."""
    return os.path.isfile(path) and not path.stat().st_mode & 0o222  # noqa: PTH113


def put_in_place(draft: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    # A pipe or a device, such as /dev/stdout, must be written to and never replaced.
    special = path.exists() and not path.is_file()
    target = path if special else path.resolve()
    draft = target if special else target.with_name(f".{target.name}.{os.getpid()}")
    if is_read_only(path):
        raise InputError(f"{path}: is read-only, so it is left alone")
    try:
        with draft.open("w", encoding="utf-8") as file:
            yield file
        if not special:
            put_in_place(draft, target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        if not special:
            draft.unlink(missing_ok=True)
