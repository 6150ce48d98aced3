"""The one error that means "this input cannot be used", and what becomes of the others."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__ = ["InputError"]

_NOT_THE_USERS = {"trueport", "torch", "triton", "numpy", *sys.stdlib_module_names}


class InputError(Exception):
    """A file, option or name cannot be used. The message is one line that names the cause."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Say where an InputError arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def reading(path: object) -> Iterator[None]:
    """The same for a file, which may not be readable at all."""
    with located(path):
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read: {error.strerror or error}") from None


def describe(error: BaseException) -> str:
    """An exception as one short line."""
    lines = str(error).strip().splitlines()
    name = type(error).__name__
    return f"{name}: {lines[0][:300]}" if lines else name


def place_of(error: BaseException) -> str:
    """The innermost line of the user's code that it passed through, as in " at ops.py:12"."""
    places = [
        f" at {os.path.relpath(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
        and not frame.f_code.co_filename.startswith("<")
    ]
    return "".join(places[-1:])


@contextmanager
def tolerating(step: str, *also: type[BaseException]) -> Iterator[None]:
    """For a step that other people's code may refuse, and that the work can do without."""
    kinds: tuple[type[BaseException], ...] = Exception, *also
    try:
        yield
    except kinds as error:
        log_error(step, error)


def log_error(step: str, error: BaseException) -> None:
    """To the file that TRUEPORT_LOG names, which every worker appends to."""
    if log := os.environ.get("TRUEPORT_LOG"):
        with Path(log).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write("".join([f"Went on without {step}:\n", *traceback.format_exception(error)]))
