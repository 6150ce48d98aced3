"""What a test states about its kernel, with `@pytest.mark.trueport(...)`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from trueport.errors import InputError

_LISTS = "overwrites", "batched"
_NAMES = "precision", *_LISTS, "alignment", "device_reference", "backend"

_running: list[Mapping[str, Any]] = [{}]  # not a context variable, which a test's threads lack


def stated() -> dict[str, Any]:
    """For the running test, as fields of `Settings`. Raises InputError for an unknown name."""
    return as_settings(_running[-1])


@contextmanager
def stating(values: Mapping[str, Any]) -> Iterator[None]:
    _running.append(values)
    try:
        yield
    finally:
        _running.pop()


def as_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    from trueport.check.settings import as_names  # late: every pytest run loads this file

    if unknown := sorted(values.keys() - set(_NAMES)):
        known = ", ".join(f"{name}=" for name in _NAMES)
        raise InputError(f"pytest.mark.trueport takes {known}, and not {unknown[0]}")
    return {name: as_names(each) if name in _LISTS else each for name, each in values.items()}
