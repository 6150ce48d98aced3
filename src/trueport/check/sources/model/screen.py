"""A quick look at a piece's outputs, which decides where to cut and convicts nothing.

The standard takes some forty runs in fp64, and in a deep network one ReLU that tips the other way
moves every earlier gradient. A few plain runs on slightly nudged inputs show that much at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from trueport.check.reference.arithmetic import FP32, arithmetic_of
from trueport.check.reference.oracle import Oracle
from trueport.tensors.host import is_inexact, widen

_DRAWS = 3
_LEAST_NUDGE = 16 * FP32
_MARGIN = 8


@dataclass(frozen=True)
class Suspicion:
    excess: float  # over what is allowed; more than 1
    message: str


def screen(oracle: Oracle, results: Sequence[torch.Tensor]) -> Suspicion | None:
    """Of the output that is furthest off."""
    if [(x.shape, x.dtype) for x in results] != [
        (x.shape, x.dtype) for x in oracle.outputs.values()
    ]:
        return Suspicion(math.inf, "the results have other shapes or dtypes")
    random = torch.Generator().manual_seed(oracle.problem.seed)

    def nudge_of(tensor: torch.Tensor) -> float:
        return max(_LEAST_NUDGE, 2 * arithmetic_of(tensor.dtype, oracle.problem.precision).step)

    def nudged(tensor: torch.Tensor) -> torch.Tensor:
        step = torch.empty(tensor.shape).uniform_(-1, 1, generator=random) * nudge_of(tensor)
        return (tensor + tensor * step).to(tensor.dtype).where(tensor.isfinite(), tensor)

    others = [
        oracle.again([nudged(each) if is_inexact(each) else each for each in oracle.inputs])
        for _ in range(_DRAWS)
    ]
    found = []
    for (key, plain), actual in zip(oracle.outputs.items(), results, strict=True):
        if not plain.numel():
            continue
        size, error = _sizes(widen(plain).nan_to_num(0, 0, 0)), _apart(actual, plain)
        spreads = [size * nudge_of(plain), *(_apart(each[key], plain) for each in others)]
        excess = float((error / (_MARGIN * torch.stack(spreads).amax(0))).nan_to_num(0).max())
        if excess > 1:
            share = f"{100 * error[0] / size[0]:.2g}%" if error[0] < size[0] else "its whole size"
            found.append(Suspicion(excess, f"{oracle.label(key)} is off by {share}"))
    return max(found, key=lambda each: each.excess, default=None)


def _apart(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    first, second = widen(first), widen(second)
    are_alike = (first == second) | (first.isnan() & second.isnan())
    return _sizes((first - second).abs().nan_to_num(math.inf, math.inf).where(~are_alike, 0))


def _sizes(values: torch.Tensor) -> torch.Tensor:
    """Overall, and at the worst."""
    return torch.stack([values.norm(), values.abs().max()])
