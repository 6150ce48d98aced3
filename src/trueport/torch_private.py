"""Every private torch name that trueport uses, so that a new torch breaks one file only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload as Overload
from torch._ops import OpOverloadPacket as Packet
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["Overload", "Packet"]

Schema: TypeAlias = torch._C.FunctionSchema

# A dispatch key that PyTorch itself never switches on, and that can be set for one thread.
_SPARE_KEY = "TESTING_ONLY_GenericMode"


def schema_of(operator: Overload) -> Schema:
    return operator._schema


def version_of(tensor: torch.Tensor) -> int:
    return tensor._version


def operator_names() -> list[str]:
    """Every `namespace::name.overload` in the dispatcher, which leaves out TorchScript's own."""
    return torch._C._dispatch_get_all_op_names()


def is_dispatched(operator: Overload) -> bool:
    return torch._C._dispatch_has_kernel(operator.name())


def is_composite(operator: Overload) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(
        operator.name(), "CompositeImplicitAutograd"
    )


def always_recompile() -> None:
    """Or after eight shapes and layouts, `torch.compile` would run the plain function."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.config.recompile_limit = dynamo.config.accumulated_recompile_limit = sys.maxsize


class Spy(TorchDispatchMode):
    """Runs each operator as usual, and shows the call and its result to `see`."""

    def __init__(self, see: Callable[[Overload, tuple[Any, ...], dict[str, Any], Any], None]):
        super().__init__()  # type: ignore[no-untyped-call]
        self.see = see

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Overload, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self.see(func, args, kwargs or {}, result)
        return result


_allocation_hooks: list[Callable[[torch.Tensor], torch.Tensor]] = []


@contextmanager
def after_allocation(hook: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[None]:
    """Pass each new uninitialised tensor of this thread through `hook`.

    Unlike a dispatch mode, this reaches into custom operators and C++ extensions, and leaves
    version counters alone.
    """
    key, _ = _hook_allocators()
    _allocation_hooks.append(hook)
    try:
        with torch._C._IncludeDispatchKeyGuard(key):
            yield
    finally:
        _allocation_hooks.pop()


@cache
def _hook_allocators() -> tuple[Any, list[torch.library.Library]]:
    """The key, and the libraries whose registrations last only while they are kept."""
    key: Any = torch._C._parse_dispatch_key(_SPARE_KEY)
    keys = torch._C.DispatchKeySet(key)
    others: Any = torch.library.Library("_", "IMPL")
    others.m.fallback_fallthrough(_SPARE_KEY)
    aten = torch.library.Library("aten", "IMPL")

    def hooked(allocate: Overload) -> Callable[..., torch.Tensor]:
        def kernel(*args: Any, **kwargs: Any) -> torch.Tensor:
            with torch._C._ExcludeDispatchKeyGuard(keys):
                tensor: torch.Tensor = allocate(*args, **kwargs)
                return _allocation_hooks[-1](tensor) if _allocation_hooks else tensor

        return kernel

    for allocate in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        aten.impl(allocate, hooked(allocate), _SPARE_KEY)
    return key, [others, aten]
