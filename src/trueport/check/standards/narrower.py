"""Which narrower type, if any, would give an output the errors that it has."""

import math
from dataclasses import replace

import torch

from trueport.check.reference.arithmetic import FP32, PRECISIONS, arithmetic_of
from trueport.check.reference.oracle import Expected
from trueport.check.standards.errors import Errors, quantile, rms
from trueport.tensors.host import dtype_name, is_inexact

_MANY = 16  # elements, in which a pattern can be told from noise
_MOST = 0.1  # of the output's size; no one states a type that loses more


def narrower_type(actual: torch.Tensor, expected: Expected) -> str | None:
    """The likeliest that passes the output. Most faults of logic are ruled out with no run."""
    errors = Errors(actual, expected)
    size, error = rms(errors.size), rms(errors.error)
    if errors.misplaced.any() or not size or not _is_spread(errors):
        return None
    # What is left of the error without its common factor, which may be a wrong constant.
    common = errors.along / (len(errors.size) * size)
    scatter = math.sqrt(max(error * error - common * common, 0))
    if len(errors.size) >= _MANY and scatter < error / 4:
        return None
    for name in _candidates(expected):
        arithmetic, unit = arithmetic_of(actual.dtype, name), PRECISIONS[name].step
        if (
            max(arithmetic.step, expected.arithmetic.step) > unit
            or arithmetic == expected.arithmetic
        ):
            continue
        growth = 64 if arithmetic.total > FP32 else 8
        is_like = unit / 256 < error / size < min(growth * unit, _MOST)
        if is_like and not Errors(actual, replace(expected, precision=name)).judge_fully():
            return name
    return None


def _candidates(expected: Expected) -> list[str]:
    """The call's own narrow types, then the others from the widest. fp8 is a type for products."""
    floats = [each for each in expected.oracle.inputs if is_inexact(each)]
    dtypes = {dtype_name(each.dtype) for each in floats}
    own = [name for name in ("fp16", "bf16") if name in dtypes]
    return list(dict.fromkeys([*own, "tf32", "bf16", *["fp8"] * (len(floats) > 1)]))


def _is_spread(errors: Errors) -> bool:
    """Rounding touches nearly every element, where a faulty index or mask touches some."""
    relative = (errors.error / errors.size.clamp(min=errors.scale))[errors.size > 0]
    return quantile(relative, 0.7) >= rms(relative) / 16


def advice(name: str) -> str:
    label = "TF32" if name == "tf32" else name
    return (
        f"; that is the size of error that {label} gives. If the kernel is meant to compute in it, "
        f'state precision="{name}" (--precision {name})'
    )
