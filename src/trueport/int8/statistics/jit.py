"""Compiling a hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Machine code that is cached on disk and leaves the interpreter to other threads."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.jit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache can be written, as in a read-only container
        return cast(F, numba.jit(**options)(function))
