"""trueport's own standard, which has no tolerance to choose.

An error is measured from an fp64 run, in units of what rounding explains.
"""

import math

import torch

from trueport.check.reference.oracle import Expected
from trueport.check.reference.precision import NUDGE
from trueport.check.standards.errors import (
    ELEMENT_LIMIT,
    OVERALL_LIMIT,
    Errors,
    length,
    rms,
    scale_of,
    unit_of,
)
from trueport.tensors.comparison import Rejection, parts, reject
from trueport.tensors.host import differing, is_inexact, widen


def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    if is_inexact(actual):
        return Errors(actual, expected).judge_fully()
    wrong = differing(actual, expected.reference)
    for other in expected.alternatives if wrong.any() else ():
        wrong &= differing(actual, other)
    return reject(wrong)


def is_plainly_right(actual: torch.Tensor, expected: Expected) -> bool:
    """So near the reference's own output that no further run of the reference is needed."""
    if not is_inexact(actual) or not actual.numel():
        return False
    plain = widen(expected.oracle.outputs[expected.key]).reshape(-1)
    size = plain.abs()
    if not 0 < (top := float(size.max())) < math.inf:
        return False
    error, size = (widen(actual).reshape(-1) - plain).abs() / (top * unit_of(expected)), size / top
    if not error.dot(error) <= OVERALL_LIMIT**2 * size.dot(size):
        return False
    return bool((error <= ELEMENT_LIMIT * size.clamp(min=scale_of(size, top))).all())


def kinks(expected: Expected) -> torch.Tensor:
    """Where the slightest nudge to the inputs makes an output jump, as a gradient at a tie."""
    size = length(parts(expected.precise)).nan_to_num(0, 0, 0)
    moved = expected.oracle.precision.sensitivity(expected.key) * NUDGE
    return moved > 0.1 * size.clamp(min=rms(size))
