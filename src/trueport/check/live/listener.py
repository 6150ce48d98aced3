"""Noticing each distinct call of a running program, at little cost for those seen before."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch

from trueport.check.live.places import current_place
from trueport.torch_private import (
    Intercept,
    Overload,
    backward_step,
    is_defined_by_torch,
    latest_forward_step,
    outside_modes,
    schema_of,
)

Arguments = tuple[Any, ...]
Handler = Callable[[Overload, Arguments, dict[str, Any], str], None]

MOST_CALLS = 500  # of one operator; a loop over indices would make new ones for ever

_MOST_STEPS = 200_000  # forward steps whose places are remembered for the backward pass
# These compute nothing, or mean nothing apart from the storage that they are given.
_PASSED_OVER = (
    *("empty", "new_empty", "as_strided", "set_", "resize", "_reshape_alias", "detach", "alias"),
    *("lift_fresh", "record_stream", "is_pinned", "_pin_memory", "is_set_to", "from_file", "sym_"),
)


class Listener(Intercept):
    """Hands each new call to `handle`, with its place in the program, and then makes the call.

    Two calls are the same if they differ only in data and in floats, such as a learning rate.
    """

    def __init__(self, handle: Handler) -> None:
        super().__init__(self._run)
        self._handle = handle
        self._places: dict[Hashable, str] = {}
        self._forward: dict[int, str] = {}
        self.counts = Counter[Overload]()

    def _run(self, operator: Overload, args: Arguments, kwargs: dict[str, Any]) -> Any:
        if _is_of_interest(operator):
            storages: list[int] = []
            key = operator, _key(args, storages), *kwargs, _key(tuple(kwargs.values()), storages)
            if (place := self._places.get(key)) is None and self.counts[operator] < MOST_CALLS:
                place = self._places[key] = self._place()
                self.counts[operator] += 1
                with outside_modes():
                    self._handle(operator, args, kwargs, place)
            if place and torch.is_grad_enabled():
                if len(self._forward) > _MOST_STEPS:
                    self._forward.clear()
                self._forward.setdefault(latest_forward_step(), place)
        return operator(*args, **kwargs)

    def _place(self) -> str:
        if (step := backward_step()) is None:
            return current_place()
        forward = self._forward.get(step)
        return f"the backward pass of {forward}" if forward else "the backward pass"


@cache
def _is_of_interest(operator: Overload) -> bool:
    """Not torch's collectives or its profiler, which must not be called a second time."""
    namespace, _, name = operator.name().partition("::")
    if "Tensor" not in str(schema_of(operator)) or namespace == "prim":
        return False
    if namespace == "aten":
        return not name.startswith(_PASSED_OVER)
    return "c10d" not in namespace and not is_defined_by_torch(operator.name())


def _key(value: Any, storages: list[int]) -> Hashable:
    if isinstance(value, torch.Tensor):
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
            return type(value), value.layout
        if value.is_nested:
            return "nested"
        offset = int(value.storage_offset())
        storages.append(start := value.data_ptr() - offset * value.itemsize)
        alignment = offset and offset * value.itemsize % 16 + 1
        geometry = value.shape, value.stride(), alignment, storages.index(start)
        return value.dtype, value.device, geometry
    if isinstance(value, list | tuple):
        return tuple([_key(member, storages) for member in value])
    is_exact = isinstance(value, int | str | torch.dtype | torch.device | torch.memory_format)
    return value if is_exact else type(value).__name__
