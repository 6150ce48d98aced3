"""How exact a kernel's arithmetic is taken to be: by its dtype, or as its author states."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch

from trueport.errors import InputError

FP64, FP32, FP16, BF16, FP8 = (2.0**-bits for bits in (53, 24, 11, 8, 4))  # half an epsilon


@dataclass(frozen=True)
class Arithmetic:
    """The most that one rounding changes a value, relative to it."""

    step: float  # of a value that is stored, or passed to a matrix unit
    total: float = FP32  # of a running total
    inner: float = FP32  # of all else
    operand: float = 0.0  # of an input, which is exact unless a precision is stated
    underflow: float = 0.0  # the absolute error of a step whose value is tiny
    largest: float = math.inf  # the end of a stated type's range, where that is near
    bias: float = 0.0  # of a result, since matrix units cut operands short and do not round them


# Widest first. TF32 and fp8 are types of operands, in which no hardware keeps a total.
PRECISIONS = {
    "fp32": Arithmetic(FP32, operand=FP32),
    "tf32": Arithmetic(FP16, operand=FP16, bias=2 * FP16),  # of one product that feeds another
    "fp16": Arithmetic(FP16, FP16, operand=FP16, underflow=2.0**-25, largest=65504),
    "bf16": Arithmetic(BF16, BF16, operand=BF16),
    "fp8": Arithmetic(FP8, BF16, operand=FP8),
}
STEPS = " steps"  # after a name: values may be rounded to that type, but running totals may not
_UNSTATED = {
    torch.float64: Arithmetic(FP64, FP64, FP64),
    torch.complex128: Arithmetic(FP64, FP64, FP64),
    torch.float16: Arithmetic(FP16, underflow=2.0**-25),
    torch.bfloat16: Arithmetic(BF16),
}


@cache
def arithmetic_of(dtype: torch.dtype, precision: str | None) -> Arithmetic:
    """Behind an output of this dtype. Stating a precision never raises the demands."""
    own = _UNSTATED.get(dtype, Arithmetic(FP32))
    if precision is None:
        return own
    if precision.endswith(STEPS):
        return replace(arithmetic_of(dtype, precision.removesuffix(STEPS)), total=FP32)
    if precision not in PRECISIONS:
        raise InputError(f"precision: unknown name {precision!r}")
    stated = PRECISIONS[precision]
    step, underflow = max(stated.step, own.step), max(stated.underflow, own.underflow)
    return replace(stated, step=step, underflow=underflow)
