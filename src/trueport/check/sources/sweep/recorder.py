"""Keeping the calls that a piece of code makes, as far as they differ in their traits."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from trueport.check.sources.calls.call import OperatorCall, tensors_in
from trueport.check.sources.sweep.samples import Origin, Sample
from trueport.check.sources.sweep.variants import family, variants_of
from trueport.tensors.arguments import Slot, UnfitError
from trueport.tensors.dtypes import leading_dtype
from trueport.tensors.host import dtype_name, has_memory
from trueport.torch_private import (
    Intercept,
    Overload,
    Packet,
    out_arguments,
    outside_modes,
    overload_for,
    schema_of,
)

Args = tuple[Any, ...]

_MOST_GLANCES = 2
_SMALL_NUMBERS = range(-1, 3)  # dimensions and enumerations, mostly


class Recorder:
    """Sends a sample for each call that has a trait that the operator's earlier calls lacked."""

    def __init__(
        self,
        origin: Origin,
        scope: Collection[str],
        most_elements: int,
        send: Callable[[Sample], None],
        is_covered: Callable[[str], bool] = lambda operator: False,
    ) -> None:
        """`is_covered` tells the operators that have better sources, and so get a glance only."""
        self.is_covered, self._glances = is_covered, Counter[Overload]()
        self.origin, self.scope, self.most_elements, self.send = origin, scope, most_elements, send
        self._seen: dict[tuple[str, int], set[str]] = defaultdict(set)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with Intercept(self._run):
            yield

    @contextmanager
    def recording_composites_too(self) -> Iterator[None]:
        """Autograd takes a composite operator apart before the dispatcher can show it."""
        with _CallsFromPython(self._run), self.recording():
            yield

    def keep(self, call: OperatorCall, result: Any, is_unchecked: bool = False) -> None:
        if not all(map(has_memory, tensors_in(result))):
            return
        shared, axes, sample = _traits_of(call, result), _axes_of(call), None
        for operator in (call.operator, *variants_of(call, result)):
            sibling = None if operator is call.operator else call.operator.name()
            traits, seen = (
                shared | {f"via {sibling}", *["unchecked"] * is_unchecked},
                self._seen[operator.name(), axes],
            )
            if operator.name() in self.scope and not traits <= seen:
                seen |= traits
                sample = sample or replace(
                    _sample_of(call, self.origin, traits), is_unchecked=is_unchecked
                )
                self.send(replace(sample, name=operator.name(), sibling=sibling, traits=traits))

    def _run(self, operator: Overload, args: Args, kwargs: dict[str, Any]) -> Any:
        call = None
        if self._wants(operator, [*args, *kwargs.values()]):
            with outside_modes(), suppress(UnfitError):  # such a call is no sample
                call = OperatorCall.dispatched(operator, args, kwargs)
        result = operator(*args, **kwargs)
        if call:
            with outside_modes():
                self.keep(call, result)
        return result

    def _wants(self, operator: Overload, values: list[Any]) -> bool:
        self._glances[operator] += 1
        if self._glances[operator] > _MOST_GLANCES and self.is_covered(operator.name()):
            return False
        # Inside ATen a destination mostly starts empty, and so could have no guards.
        if operator.namespace == "aten" and out_arguments(operator):
            return False
        if not any(each.name() in self.scope for each in (operator, *family(operator))):
            return False
        return sum(each.numel() for each in tensors_in(values)) <= self.most_elements


class _CallsFromPython(TorchFunctionMode):
    def __init__(self, run: Callable[[Overload, Args, dict[str, Any]], Any]) -> None:
        self.run = run

    def __torch_function__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, Packet):
            func = overload_for(func, args, kwargs)
        return self.run(func, args, kwargs) if isinstance(func, Overload) else func(*args, **kwargs)


def _traits_of(call: OperatorCall, result: Any) -> frozenset[str]:
    defaults = {each.name: each.default_value for each in schema_of(call.operator).arguments}
    given = {f"{name}={_trait(call, each)}" for name, each in (defaults | call.values).items()}
    results = {f"{place}:{_axes(each)}" for place, each in enumerate(tensors_in(result)[:3])}
    has_tail = any(each.shape[-1] % 8 for each in call.tensors if each.dim() > 1)
    return frozenset({*given, *results, f"axes={_axes_of(call)}", f"tail={has_tail}"})


def _axes_of(call: OperatorCall) -> int:
    if any(not tensor.numel() for tensor in call.tensors):
        return 0
    return min(2, max(map(_axes, call.tensors), default=2))


def _sample_of(call: OperatorCall, origin: Origin, traits: frozenset[str]) -> Sample:
    # The tables' layouts are arbitrary, and the probes try all of them anyway.
    geometries = call.geometries if origin.kind in ("script", "tests") else ()
    return Sample(
        call.operator.name(),
        origin,
        pickle.dumps((call.values, call.tensors, geometries)),
        summary=call.summary,
        elements=call.elements,
        axes=_axes_of(call),
        traits=traits,
        is_doubtful=origin.kind == "schema" and call.has_integers,
        dtype=leading_dtype(dtype_name(each.dtype) for each in call.tensors),
    )


def _trait(call: OperatorCall, value: Any) -> str:
    if isinstance(value, Slot):
        tensor = call.tensors[value.index]
        return f"{tensor.dtype} {tensor.dim()} {_axes(tensor)}"
    if isinstance(value, list):
        return f"[{_trait(call, value[0])}]" if value and isinstance(value[0], Slot) else "[]"
    is_any_number = isinstance(value, int | float | complex) and value not in _SMALL_NUMBERS
    return "number" if is_any_number else str(value)


def _axes(tensor: torch.Tensor) -> int:
    return min(3, sum(size > 1 for size in tensor.shape))
