"""Which narrower type, if any, would give an output the errors that it has."""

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
    if errors.misplaced.any() or not size:
        return None
    is_noise = _is_noise(errors)
    for name in _candidates(expected):
        arithmetic, unit = arithmetic_of(actual.dtype, name), PRECISIONS[name].step
        if expected.arithmetic.step > unit or arithmetic == expected.arithmetic:
            continue
        # A total in the output's own type errs only in the long sums, and often one way.
        may_be = is_noise or name == dtype_name(actual.dtype)
        if arithmetic.bias and errors.along < 0:  # products of one sign, cut short, all lose alike
            may_be |= expected.oracle.trace.multiplies_matrices
        growth = 64 if arithmetic.total > FP32 else 8
        may_be &= unit / 256 < error / size < min(growth * unit, _MOST)
        if may_be and not Errors(actual, replace(expected, precision=name)).judge_fully():
            return name
    return None


def _candidates(expected: Expected) -> list[str]:
    """The call's own narrow types, then the others from the widest. fp8 is a type for products."""
    floats = [each for each in expected.oracle.inputs if is_inexact(each)]
    dtypes = {dtype_name(each.dtype) for each in floats}
    own = [name for name in ("fp16", "bf16") if name in dtypes]
    return list(dict.fromkeys([*own, "tf32", "bf16", *["fp8"] * (len(floats) > 1)]))


def _is_noise(errors: Errors) -> bool:
    """A faulty index or mask touches only some elements, and a wrong constant scales them alike."""
    relative = (errors.error / errors.size.clamp(min=errors.scale))[errors.size > 0]
    if quantile(relative, 0.7) < rms(relative) / 16:
        return False
    common = abs(errors.along) / (len(errors.size) * rms(errors.size))
    return len(errors.size) < _MANY or common < 0.97 * rms(errors.error)


def advice(name: str) -> str:
    label = "TF32" if name == "tf32" else name
    return (
        f"; that is the size of error that {label} gives. If the kernel is meant to compute in it, "
        f'state precision="{name}" (--precision {name})'
    )
