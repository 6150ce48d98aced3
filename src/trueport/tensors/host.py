"""Copying, comparing and describing tensors, at the level of their bytes on the host."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch

from trueport.tensors.dtypes import TENSOR_DTYPES
from trueport.torch_private import version_of

HOST = torch.device("cpu")
PACKED = torch.float4_e2m1fn_x2  # torch cannot compute with it, so it is compared as bytes

Function = Callable[[Sequence[torch.Tensor]], Any]  # of all the tensors of a call

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_NAMES = {f"torch.{torch_name}": name for name, (torch_name, _) in reversed(TENSOR_DTYPES.items())}

_memcmp = ctypes.CDLL(None).memcmp  # three times as fast as torch.equal
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def generator(*keys: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([key % 2**64 for key in (len(keys), *keys)]))


def flatten(result: Any) -> list[torch.Tensor]:
    """Whatever a function returned, as a list of tensors."""
    if result is None:
        return []
    if isinstance(result, torch.Tensor):
        return [result]
    if is_dataclass(result):
        return flatten(vars(result))
    if isinstance(result, dict | list | tuple):
        members = result.values() if isinstance(result, dict) else result
        return [tensor for member in members for tensor in flatten(member)]
    if isinstance(result, np.ndarray | np.generic | int | float | complex):
        return [torch.from_numpy(np.array(result))]
    return [torch.tensor(list(str(result).encode()), dtype=torch.uint8)]


def snapshot(tensor: torch.Tensor) -> torch.Tensor:
    """The values, dense and on the host, in memory of their own."""
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    # No dtype is named, since in the fp64 run that would mean another.
    copy = tensor.new_empty(tensor.shape)
    words(copy).copy_(words(tensor.resolve_conj().resolve_neg()))
    return copy


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The same as `snapshot`, but with no copy where none is needed."""
    is_plain = tensor.layout == torch.strided and not (
        tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    )
    is_ready = is_plain and tensor.is_cpu and tensor.is_contiguous()
    return tensor.detach() if is_ready else snapshot(tensor)


def words(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as integers, which copy bit for bit. A complex128 is two of them."""
    if tensor.itemsize > 8:
        tensor = torch.view_as_real(tensor)
    return tensor.view(_WORDS[tensor.itemsize])


def view_of(
    memory: torch.Tensor,
    dtype: torch.dtype,
    offset: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> torch.Tensor:
    """A tensor in `memory` that autograd does not know as a view, so it has its own version."""
    tensor = torch.empty(0, dtype=dtype, device=memory.device)
    return tensor.set_(memory.untyped_storage(), offset, shape, strides)


def fill(target: torch.Tensor, values: torch.Tensor) -> None:
    """As `copy_`, which refuses an expanded axis: that is written once."""
    if 0 in target.stride():
        once = tuple(slice(None if stride else 1) for stride in target.stride())
        target, values = target[once], values[once]
    target.copy_(values)


def same_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    """For dense tensors on the host."""
    alike = first.shape == second.shape and first.dtype == second.dtype
    return alike and _memcmp(first.data_ptr(), second.data_ptr(), first.nbytes) == 0


def is_filled(memory: torch.Tensor, byte: int) -> bool:
    """Whether a run of bytes on the host holds nothing else."""
    size, address = memory.nbytes, memory.data_ptr()
    if not size:
        return True
    return ctypes.string_at(address, 1)[0] == byte and _memcmp(address, address + 1, size - 1) == 0


def differing(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The elements whose bytes differ."""
    different = words(first) != words(second)
    return different.any(-1) if first.itemsize > 8 else different


def filled_like(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    filled = torch.empty(tensor.shape, dtype=tensor.dtype)
    filled.view(-1).view(torch.uint8).fill_(byte)
    return filled


def patched(tensor: torch.Tensor, where: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """A copy of `tensor` that has the elements of `source` at `where`."""
    copy = tensor.clone()
    words(copy)[where] = words(source.to(tensor.dtype))[where]
    return copy


def is_inexact(tensor: torch.Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype != PACKED


def is_narrow(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != PACKED


def widen(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == PACKED:
        tensor = tensor.view(torch.uint8)
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def was_widened(result: torch.Tensor, dtype: torch.dtype, inputs: Sequence[torch.Tensor]) -> bool:
    """Whether a result may be a wider form of one in `dtype`, which some input has."""
    both_float = result.is_floating_point() and dtype.is_floating_point
    return both_float and dtype.itemsize < result.itemsize and any(t.dtype == dtype for t in inputs)


def narrowed(results: list[torch.Tensor], inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Wide results in the dtype of the first floating input."""
    dtype = next((each.dtype for each in inputs if each.is_floating_point()), torch.float64)
    return [each.to(dtype) if was_widened(each, dtype, inputs) else each for each in results]


def share_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    if any(each.layout != torch.strided or not each.numel() for each in (first, second)):
        return False
    one, other = first.untyped_storage(), second.untyped_storage()
    if first.device != second.device or not first.is_cpu:  # device addresses may be handles
        return first.device == second.device and one.data_ptr() == other.data_ptr()
    starts = one.data_ptr(), other.data_ptr()
    return max(starts) < min(starts[0] + one.nbytes(), starts[1] + other.nbytes())


def shares_version(view: torch.Tensor, base: torch.Tensor) -> bool:
    """Whether autograd would notice a write through `view`. This moves the counter."""
    before = version_of(base)
    torch.autograd.graph.increment_version(view)
    return version_of(base) != before


def position_among(tensor: torch.Tensor, tensors: Sequence[torch.Tensor]) -> int | None:
    """Which of `tensors` is this very tensor, or another with the same elements."""

    def geometry(each: torch.Tensor) -> tuple[Any, ...]:
        return each.data_ptr(), each.shape, each.stride(), each.dtype

    for position, other in enumerate(tensors):
        if tensor is other or (share_memory(tensor, other) and geometry(tensor) == geometry(other)):
            return position
    return None


def dtype_name(dtype: torch.dtype) -> str:
    return _NAMES.get(str(dtype), str(dtype).removeprefix("torch."))


def signature(tensor: torch.Tensor) -> str:
    return f"{dtype_name(tensor.dtype)} {list(tensor.shape)}"


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether its elements are plain bytes at strides."""
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return False
    return not tensor.is_meta and bool(tensor.data_ptr() or not tensor.numel())


def device_of(values: Iterable[Any]) -> str:
    """The first device among tensors and other values that is not the host."""
    devices = (each.device if isinstance(each, torch.Tensor) else each for each in values)
    others = (each for each in devices if isinstance(each, torch.device) and each.type != "cpu")
    return str(next(others, "cpu"))
