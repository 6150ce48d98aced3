"""What tells one sample of an operator from another."""

import pickle
from typing import Any

import torch

from trueport.check.kept.call import KeptCall, tensors_in
from trueport.check.sweeps.samples import Sample, Source
from trueport.tensors.arguments import Slot
from trueport.tensors.dtypes import leading_dtype
from trueport.tensors.host import dtype_name
from trueport.torch_private import schema_of

_SMALL_NUMBERS = range(-1, 3)  # dimensions and enumerations, mostly


def traits_of(call: KeptCall, result: Any) -> frozenset[str]:
    defaults = {each.name: each.default_value for each in schema_of(call.operator).arguments}
    given = {f"{name}={_trait(call, each)}" for name, each in (defaults | call.values).items()}
    results = {f"{place}:{_axes(each)}" for place, each in enumerate(tensors_in(result)[:3])}
    has_tail = any(each.shape[-1] % 8 for each in call.tensors if each.dim() > 1)
    return frozenset({*given, *results, f"axes={axes_of(call)}", f"tail={has_tail}"})


def axes_of(call: KeptCall) -> int:
    if any(not tensor.numel() for tensor in call.tensors):
        return 0
    return min(2, max(map(_axes, call.tensors), default=2))


def sample_of(call: KeptCall, source: Source, traits: frozenset[str]) -> Sample:
    # The tables' layouts are arbitrary, and the probes try all of them anyway.
    geometries = call.geometries if source.kind == "script" else ()
    return Sample(
        call.operator.name(),
        source,
        pickle.dumps((call.values, call.tensors, geometries)),
        summary=call.summary,
        elements=call.elements,
        axes=axes_of(call),
        traits=traits,
        is_doubtful=source.kind == "schema" and call.has_integers,
        dtype=leading_dtype(dtype_name(each.dtype) for each in call.tensors),
    )


def _trait(call: KeptCall, value: Any) -> str:
    if isinstance(value, Slot):
        tensor = call.tensors[value.index]
        return f"{tensor.dtype} {tensor.dim()} {_axes(tensor)}"
    if isinstance(value, list):
        return f"[{_trait(call, value[0])}]" if value and isinstance(value[0], Slot) else "[]"
    is_any_number = isinstance(value, int | float | complex) and value not in _SMALL_NUMBERS
    return "number" if is_any_number else str(value)


def _axes(tensor: torch.Tensor) -> int:
    return min(3, sum(size > 1 for size in tensor.shape))
