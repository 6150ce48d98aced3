"""ATK's standards with no tolerance for floats, or a step of one for integers."""

import torch

from trueport.check.oracle.expected import Expected
from trueport.check.standards import default
from trueport.check.standards.base import Rejection, exactly, parts, reject, within_one
from trueport.check.tensors import is_inexact


def equal(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    """Equal as numbers, so zero has no sign. A NaN must sit where the reference's does."""
    if not is_inexact(actual):
        return exactly(actual, expected)
    got, wanted = parts(actual), parts(expected.reference)
    return reject(~((got == wanted) | (got.isnan() & wanted.isnan())).all(-1))


def quantized(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    is_integer = not is_inexact(actual) and actual.dtype != torch.bool
    return (within_one if is_integer else default.judge)(actual, expected)
