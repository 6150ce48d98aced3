"""Noticing each distinct call of a running program, at little cost for those seen before."""

import os
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch

import trueport
from trueport.check.codes import CODES
from trueport.check.sources.calls.call import OperatorCall, members_of
from trueport.report import Finding
from trueport.tensors.arguments import UnfitError
from trueport.tensors.host import device_of
from trueport.torch_private import (
    Intercept,
    Overload,
    backward_step,
    compiling_nothing,
    is_defined_by_torch,
    latest_forward_step,
    outside_modes,
    schema_of,
)

Args = tuple[Any, ...]
Handler = Callable[[OperatorCall, str, str], None]  # a call, its device, and its place

MOST_CALLS = 500  # of one operator; a loop over indices would make new ones for ever

_MOST_STEPS = 200_000  # forward steps whose places are remembered for the backward pass
# These compute nothing, or mean nothing apart from the storage that they are given.
_PASSED_OVER = (
    *("empty", "new_empty", "as_strided", "set_", "resize", "_reshape_alias", "detach", "alias"),
    *("lift_fresh", "record_stream", "is_pinned", "_pin_memory", "is_set_to", "from_file", "sym_"),
)
_LIBRARIES = (
    *(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")),
    *(str(Path(each.__file__ or "").parent) for each in (torch, trueport)),
    "<",
)


class Listener(Intercept):
    """Hands each new call to `handle`, with its place in the program, and then makes the call.

    Two calls are the same if they differ only in data and in floats, such as a learning rate.
    """

    def __init__(self, handle: Handler) -> None:
        super().__init__(self._run)
        self._handle, self._process, self._stack = handle, os.getpid(), ExitStack()
        self._places: dict[Hashable, str] = {}
        self._forward: dict[int, str] = {}
        self._counts = Counter[Overload]()
        self._unfit: set[str] = set()

    def __enter__(self) -> "Listener":
        self._stack.enter_context(compiling_nothing())  # fused operators could not be seen
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *details: Any) -> None:
        with self._stack:
            super().__exit__(*details)  # type: ignore[no-untyped-call]

    def omissions(self) -> Iterator[Finding]:
        """Which of the program's calls were left out."""
        capped = {each.name() for each, count in self._counts.items() if count >= MOST_CALLS}
        unfit = "an argument such as a sparse, quantized or subclassed tensor"
        for names, message in (
            (self._unfit, f"calls were left out for {unfit}"),
            (capped, f"calls after the first {MOST_CALLS} distinct ones were left out"),
        ):
            if names:
                yield CODES.finding("unsupported", ", ".join(sorted(names)), message)

    def _run(self, operator: Overload, args: Args, kwargs: dict[str, Any]) -> Any:
        # A fork, such as a DataLoader's worker, could not report what it found.
        if _is_of_interest(operator) and os.getpid() == self._process:
            storages: list[int] = []
            key = operator, _key(args, storages), *kwargs, _key(tuple(kwargs.values()), storages)
            if (place := self._places.get(key)) is None and self._counts[operator] < MOST_CALLS:
                place = self._places[key] = self._place()
                self._counts[operator] += 1
                with outside_modes():
                    self._hand_over(operator, args, kwargs, place)
            if place and torch.is_grad_enabled():
                if len(self._forward) > _MOST_STEPS:
                    self._forward.clear()
                self._forward.setdefault(latest_forward_step(), place)
        return operator(*args, **kwargs)

    def _hand_over(
        self, operator: Overload, args: Args, kwargs: dict[str, Any], place: str
    ) -> None:
        device = device_of(members_of([*args, *kwargs.values()]))
        try:
            self._handle(OperatorCall.dispatched(operator, args, kwargs), device, place)
        except UnfitError:
            self._unfit.add(operator.name())

    def _place(self) -> str:
        if (step := backward_step()) is None:
            return _current_place()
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


def _current_place() -> str:
    """Such as "layer1.0.conv1 (Conv2d), train.py:12". It reads the stack, so it needs no hooks."""
    modules: list[torch.nn.Module] = []
    line = ""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code.co_name == "forward" and isinstance(
            own := frame.f_locals.get("self"), torch.nn.Module
        ):
            modules.append(own)
        if not line and not code.co_filename.startswith(_LIBRARIES):
            line = f"{_shortened(Path(code.co_filename))}:{frame.f_lineno}"
        frame = frame.f_back
    return ", ".join(filter(None, [_module_name(modules) if modules else "", line]))


def _module_name(modules: list[torch.nn.Module]) -> str:
    """They are in order from the innermost."""
    kind = type(modules[0]).__name__
    for outer in reversed(modules[1:]):
        if path := next((name for name, each in outer.named_modules() if each is modules[0]), ""):
            return f"{path} ({kind})"
    return kind


def _shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
