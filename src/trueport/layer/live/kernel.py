"""The layer's kernel in Python."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from trueport import torch_private
from trueport.layer.live.views import can_record, record
from trueport.layer.plan import Plan

_OUTSIDE_INFERENCE = "Inplace update to inference tensor outside InferenceMode is not allowed."


def make_kernel(plan: Plan) -> Callable[..., Any]:
    schema = plan.schema
    packet = getattr(getattr(torch.ops, schema.namespace), schema.name)
    operator = getattr(packet, schema.overload or "default")
    names = [argument.name for argument in schema.arguments]

    def tensors(position: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        # Keyword-only arguments come by name, and trailing defaults do not come at all.
        value = args[position] if position < len(args) else kwargs.get(names[position])
        return [value] if isinstance(value, torch.Tensor) else list(_tensors_in(value))

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        bases = [tensors(view.base, args, kwargs) for view in plan.views]
        # A view that cannot be recorded here is left to the ATen calls that make it.
        is_guarded = all(can_record(base) for group in bases for base in group)
        returned = torch_private.call_below_layer(operator, keys, args, kwargs, is_guarded)
        for position in plan.writes:
            _bump(tensors(position, args, kwargs))
        if not (plan.views and is_guarded):
            return returned
        results = [returned] if len(schema.results) == 1 else list(returned)
        for view, group in zip(plan.views, bases, strict=True):
            results[view.result] = _record_each(results[view.result], group, plan)
        return results[0] if len(schema.results) == 1 else tuple(results)

    return kernel


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)


def _bump(tensors: list[torch.Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
        elif not torch.is_inference_mode_enabled():  # as in C++; Python's bump would say nothing
            raise RuntimeError(_OUTSIDE_INFERENCE)


def _record_each(value: Any, bases: list[torch.Tensor], plan: Plan) -> Any:
    if isinstance(value, list):
        return [_record_each(item, bases, plan) for item in value]
    if isinstance(value, torch.Tensor):
        for base in bases:
            value = record(base, value, plan.is_differentiable, plan.is_multi_output)
    return value
