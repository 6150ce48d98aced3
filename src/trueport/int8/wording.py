"""Pieces of messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trueport.errors import InputError


@contextmanager
def located(place: object) -> Iterator[None]:
    """Say where an InputError arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
