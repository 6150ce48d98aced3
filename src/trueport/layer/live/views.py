"""Recording a view from Python, which has no `as_view`: the view is made again with ATen's."""

import torch

from trueport import torch_private


def can_record(base: torch.Tensor) -> bool:
    is_dense = base.layout == torch.strided and not (base.is_nested or base.is_quantized)
    return is_dense and not torch_private.has_python_dispatch(base)


def record(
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
    if not can_record(result) or result.device != base.device:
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
