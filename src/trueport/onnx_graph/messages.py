"""Pieces of messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count as count_from

from trueport.errors import InputError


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def detailed(details: Mapping[str, str], most: int = 3) -> str:
    """Names, each with what is special about it."""
    return listed([f"{name} ({text})" if text else name for name, text in details.items()], most)


def figure(value: float) -> str:
    """Three digits, or a whole number."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def beside(value: float, bound: float) -> str:
    """Four decimals, or as many as keep the value on its side of the bound."""
    places = next(n for n in count_from(4) if (round(value, n) < bound) == (value < bound))
    return f"{value:.{places}f}"
