"""Outputs that rounding alone decides, such as the inverse of a singular matrix."""

import torch

from trueport.check.oracle.expected import Oracle
from trueport.check.oracle.reference import Outputs
from trueport.tensors.host import is_inexact, widen

_DRAWS = 16  # a sign that is noise keeps its value in half of them
_JUMP = 0.01


def undetermined(oracle: Oracle, ordinary: Oracle) -> Outputs:
    """The elements on which equally good answers disagree; empty if no float is among them.

    `ordinary` gives each output's scale, so that a zero which becomes tiny has not jumped.
    """
    # Draws differ in fp64 anyway, and have a test of their own.
    outputs = {
        key: each for key, each in oracle.outputs.items() if not oracle.freedom.is_random(key)
    }
    jumps = {key: torch.zeros(each.shape, dtype=torch.bool) for key, each in outputs.items()}
    for other in oracle.precision.alternatives(_DRAWS):
        for key, each in outputs.items():
            jumps[key] |= _jumps(each, other[key], ordinary.outputs.get(key, each))
    # Indices alone jump at any tie, where other rules say which one is right.
    is_singular = any(jumps[key].any() for key, each in outputs.items() if is_inexact(each))
    return jumps if is_singular else {}


def _jumps(before: torch.Tensor, after: torch.Tensor, usual: torch.Tensor) -> torch.Tensor:
    if not is_inexact(before):
        return before != after
    scale = float(widen(usual).abs().nan_to_num(0, 0, 0).mean().nan_to_num(0))
    return ~torch.isclose(widen(after), widen(before), _JUMP, _JUMP * scale, equal_nan=True)
