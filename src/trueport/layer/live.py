"""The layer in Python: reading the dispatcher's operators, and registering kernels for them.

Only this needs torch, so the rest of the layer imports it late.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from trueport import torch_private
from trueport.backends.library import load_library
from trueport.layer.plan import AUTOGRAD_KEYS, Plan
from trueport.schema import Position, Schema, parse_schema

_KEY = "ADInplaceOrView"
_OUTSIDE_INFERENCE = "Inplace update to inference tensor outside InferenceMode is not allowed."


def read_namespace(namespace: str, libraries: Sequence[str]) -> list[Schema]:
    for library in libraries:
        load_library("--load", library)
    schemas = []
    for name in sorted(torch_private.operator_names()):
        if name.startswith(f"{namespace}::") and (text := torch_private.schema_text(name)):
            schema = parse_schema(text, Position(name, 1))
            is_composite = torch_private.has_kernel(name, "CompositeImplicitAutograd")
            tags = torch_private.tag_names(name)
            schemas.append(replace(schema, position=None, is_composite=is_composite, tags=tags))
    return schemas


def has_kernel(schema: Schema) -> bool:
    return torch_private.has_kernel(schema.full_name, _KEY)


def is_from_python(schema: Schema) -> bool:
    return torch_private.has_python_kernel(schema.namespace, schema.local_name, _KEY)


class Registrations:
    """The kernels last only while this object does."""

    def __init__(self, namespace: str, plans: Sequence[Plan]) -> None:
        self.library = torch.library.Library(namespace, "IMPL")
        try:
            with warnings.catch_warnings():
                # A kernel that misses a write is replaced on purpose.
                warnings.filterwarnings("ignore", "Warning only once for all operators")
                for plan in plans:
                    self._register(plan)
        except BaseException:
            self.remove()
            raise

    def _register(self, plan: Plan) -> None:
        name = plan.schema.local_name
        self.library.impl(name, _make_kernel(plan), _KEY, with_keyset=True)
        for key in AUTOGRAD_KEYS if plan.falls_through else ():
            if not torch_private.has_kernel(plan.schema.full_name, key):
                self.library.impl(name, torch.library.fallthrough_kernel, key)

    def remove(self) -> None:
        torch_private.unregister(self.library)


def _make_kernel(plan: Plan) -> Callable[..., Any]:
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
        is_guarded = all(_can_record(base) for group in bases for base in group)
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
            value = _record(base, value, plan.is_differentiable, plan.is_multi_output)
    return value


def _can_record(base: torch.Tensor) -> bool:
    is_dense = base.layout == torch.strided and not (base.is_nested or base.is_quantized)
    return is_dense and not torch_private.has_python_dispatch(base)


# Python has no `as_view`, so a view is made again with ATen's operators.
def _record(
    base: torch.Tensor, result: torch.Tensor, is_differentiable: bool, is_multi_output: bool
) -> torch.Tensor:
    """`result` as a view of `base`. The mark only says "may", so a copy stays as it is."""
    if base.is_inference() or result is base or torch_private.is_view(result):
        return result
    offset = _offset_in(base, result)
    if offset is None:
        return result
    if not (is_differentiable and _same_numbers(base.dtype, result.dtype)):
        return _sharing_counter(base, result, offset)
    view = _by_strides(base, result, offset)
    if is_multi_output:
        torch_private.tag_multi_output(view)
    return view


def _offset_in(base: torch.Tensor, result: torch.Tensor) -> int | None:
    """Where `result` starts in the storage of `base`, in its own elements."""
    if not _can_record(result) or result.device != base.device:
        return None
    if torch_private.shares_storage(base, result):
        return int(result.storage_offset())
    # from_blob wraps the same memory in another storage.
    storage = base.untyped_storage()
    distance = result.data_ptr() - storage.data_ptr()
    offset, misalignment = divmod(distance, result.element_size())
    is_inside = storage.data_ptr() and 0 <= distance < storage.nbytes() and not misalignment
    return offset if is_inside else None


def _same_numbers(first: torch.dtype, second: torch.dtype) -> bool:
    """Whether a gradient can pass, unlike where bits are read as another type."""
    return first.to_real() == second.to_real()


def _sharing_counter(base: torch.Tensor, result: torch.Tensor, offset: int) -> torch.Tensor:
    alias = base.detach()
    with torch.inference_mode(False):
        geometry = offset, result.shape, result.stride()
        fresh = result.new_empty(0).set_(base.untyped_storage(), *geometry)
        # This takes the geometry and the dtype, and keeps the counter.
        alias.data = _with_bits_of(result, fresh)
    return alias


def _by_strides(base: torch.Tensor, result: torch.Tensor, offset: int) -> torch.Tensor:
    view = _with_bits_of(base, base)  # which clears them
    if result.is_complex() and not view.is_complex():
        strides = [*(2 * stride for stride in result.stride()), 1]
        view = torch.view_as_complex(view.as_strided([*result.shape, 2], strides, 2 * offset))
    else:
        view = view if view.dtype == result.dtype else torch.view_as_real(view)
        view = view.as_strided(result.shape, result.stride(), offset)
    return _with_bits_of(result, view)


def _with_bits_of(model: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
    """Flip the conjugate and the negative bit where `model` has them set."""
    view = view.conj() if model.is_conj() else view
    return torch_private.negated_view(view) if model.is_neg() else view
