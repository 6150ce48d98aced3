"""Compiling a hot loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Machine code that is cached on disk and leaves the interpreter to other threads."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.jit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache can be written, as in a read-only container
        return cast(F, numba.jit(**options)(function))


def _prefetch(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, keep_near, data = number(0), number(3), number(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), for_reading, keep_near, data]
        )

    return numba.void(numba.intp), emit


# For compiled code: a hint that this address is read soon. Any address is harmless.
prefetch = cast(Callable[[int], None], intrinsic(_prefetch))
