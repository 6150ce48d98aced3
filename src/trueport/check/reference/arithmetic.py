"""How exact a kernel's arithmetic is taken to be: by its dtype, or as its author states."""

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


def _stated(step: float, total: float, underflow: float = 0.0) -> Arithmetic:
    return Arithmetic(step, total, operand=step, underflow=underflow)


# Widest first. TF32 and fp8 are types of operands, in which no hardware keeps a total.
PRECISIONS = {
    "fp32": _stated(FP32, FP32),
    "tf32": _stated(FP16, FP32),
    "fp16": _stated(FP16, FP16, underflow=2.0**-25),
    "bf16": _stated(BF16, BF16),
    "fp8": _stated(FP8, BF16),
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
    stated = PRECISIONS.get(precision.removesuffix(STEPS))
    if stated is None:
        raise InputError(f"precision: unknown name {precision!r}")
    return replace(
        stated,
        step=max(stated.step, own.step),
        total=FP32 if precision.endswith(STEPS) else stated.total,
        underflow=max(stated.underflow, own.underflow),
    )
