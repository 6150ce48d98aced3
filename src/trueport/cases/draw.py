"""Values for a descriptor. They depend on nothing but the descriptor and the generator."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trueport.cases.model import Descriptor
from trueport.cases.ranges import Absent, Choice, Normal, Number, Range, Uniform
from trueport.tensors.dtypes import TENSOR_DTYPES

_CHUNK = 1 << 16  # elements drawn at a time, which stay in the processor's cache
_NAMED_TYPES = {"torch_layout": torch.layout, "torch_memory_format": torch.memory_format}

Sampler = Callable[[int], NDArray[Any]]


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, TENSOR_DTYPES[name][0])
    return dtype


def draw_tensor(
    shape: tuple[int, ...], dtype: torch.dtype, values: Range, random: np.random.Generator
) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=dtype)
    if not tensor.numel():
        return tensor
    parts = (torch.view_as_real(tensor) if dtype.is_complex else tensor).view(-1)
    if dtype.is_complex and isinstance(values, Choice):  # a named value is a real number
        parts = parts.zero_()[::2]
    sample = _sampler(values, parts.dtype, random)
    for start in range(0, len(parts), _CHUNK):
        chunk = parts[start : start + _CHUNK]
        chunk.copy_(torch.from_numpy(sample(len(chunk))))
    return tensor


def tensor_of(values: Sequence[Number], shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    real = dtype.to_real()
    array = np.array([_saturate(each, real) for each in values], _carrier(real))
    return torch.from_numpy(array).to(dtype).view(shape)


def draw_plain(descriptor: Descriptor, random: np.random.Generator) -> Any:
    """The Python value of a scalar or attribute, rounded as its dtype would round it."""
    values, dtype = descriptor.range_values, descriptor.dtype
    if isinstance(values, Absent):
        return None
    if dtype == "ellipsis":
        return ...
    if dtype in TENSOR_DTYPES:
        return draw_tensor((), torch_dtype(dtype), values, random).item()
    assert isinstance(values, Choice)
    text = str(values.items[random.integers(len(values.items))])
    if dtype == "string":
        return text
    value = vars(torch).get(text.removeprefix("torch."))
    if not isinstance(value, _NAMED_TYPES.get(dtype, torch.dtype)):
        raise ValueError(f"range_values: {text!r} is not a {dtype}")
    return value


def _sampler(values: Range, dtype: torch.dtype, random: np.random.Generator) -> Sampler:
    if isinstance(values, Choice):
        items = np.array([_saturate(item, dtype) for item in values.items], _carrier(dtype))
        if len(items) == 1:
            return lambda count: np.full(count, items[0])
        return lambda count: items[random.integers(len(items), size=count)]
    if dtype == torch.bool:
        return _integers(0, 1, dtype, random)
    if isinstance(values, Normal):
        return _normal(values, dtype, random)
    assert isinstance(values, Uniform)
    if dtype.is_floating_point:
        return _floats(*_float_ends(values, dtype), random)
    return _integers(*_integer_ends(values, dtype), dtype, random)


def _carrier(dtype: torch.dtype) -> Any:
    """A NumPy type that holds every value of `dtype`."""
    if dtype.is_floating_point:
        return np.float64
    return np.uint8 if dtype == torch.bool else np.dtype(str(dtype).removeprefix("torch."))


def _saturate(value: Any, dtype: torch.dtype) -> Number:
    """The nearest value in the dtype's range. Casting directly would depend on the platform."""
    if dtype == torch.bool:
        return bool(value)
    if dtype.is_floating_point:
        top = torch.finfo(dtype).max
        holds_it = math.isnan(value) or (math.isinf(value) and dtype != torch.float8_e4m3fn)
        return float(value if holds_it else min(max(value, -top), top))
    limits = torch.iinfo(dtype)
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


def _normal(values: Normal, dtype: torch.dtype, random: np.random.Generator) -> Sampler:
    mean, std = (_floats(low, high, random)(1)[0] for low, high in (values.mean, values.std))
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    top = float(limits.max)
    if top > limits.max:  # the largest 64-bit integers round up as floats
        top = math.nextafter(top, 0)

    def sample(count: int) -> NDArray[Any]:
        drawn = random.normal(mean, std, count).clip(float(limits.min), top)
        return drawn if dtype.is_floating_point else drawn.round().astype(_carrier(dtype))

    return sample


def _floats(low: float, high: float, random: np.random.Generator) -> Sampler:
    middle, reach = low / 2 + high / 2, high / 2 - low / 2  # high - low may overflow
    return lambda count: (random.uniform(-1, 1, count) * reach + middle).clip(low, high)


def _float_ends(values: Uniform, dtype: torch.dtype) -> tuple[float, float]:
    """The outermost values of the dtype inside the range, so that rounding cannot leave it."""
    top = torch.finfo(dtype).max
    low, high = (float(min(max(end, -top), top)) for end in (values.low, values.high))
    inner_low = _first_from(math.nextafter(low, top) if values.low_open else low, dtype)
    inner_high = -_first_from(math.nextafter(-high, top) if values.high_open else -high, dtype)
    return (inner_low, inner_high) if inner_low <= inner_high else (low, high)


def _first_from(value: float, dtype: torch.dtype) -> float:
    """The least value of the dtype that is not below `value`."""
    if dtype == torch.float64:
        return value
    if dtype == torch.float32:
        near = np.float32(value)
        return float(near if float(near) >= value else np.nextafter(near, np.float32("inf")))
    every = _finite_values(dtype)
    return float(every[every.searchsorted(value)]) + 0.0


@cache
def _finite_values(dtype: torch.dtype) -> NDArray[np.float64]:
    bits = torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize == 2 else torch.uint8)
    every = bits.view(dtype).double().numpy()
    return np.sort(every[np.isfinite(every)])


def _integer_ends(values: Uniform, dtype: torch.dtype) -> tuple[int, int]:
    low, high = (min(max(end, -(2**65)), 2**65) for end in (values.low, values.high))
    first = math.floor(low) + 1 if values.low_open else math.ceil(low)
    last = math.ceil(high) - 1 if values.high_open else math.floor(high)
    if first > last:  # no integer lies inside
        first = last = int(low)
    return int(_saturate(first, dtype)), int(_saturate(last, dtype))


def _integers(low: int, high: int, dtype: torch.dtype, random: np.random.Generator) -> Sampler:
    span = high - low + 1
    if span > 2048 or not -(2**31) <= low <= high < 2**31:
        return lambda count: random.integers(low, high, count, _carrier(dtype), endpoint=True)

    # Sixteen random bits to a value: three times as fast, and even to within 1 part in 32.
    def sample(count: int) -> NDArray[Any]:
        bits = random.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
        drawn: NDArray[Any] = np.multiply(bits, span, dtype=np.int32)
        drawn >>= 16
        drawn += low
        return drawn

    return sample
