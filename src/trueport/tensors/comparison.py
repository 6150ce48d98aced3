"""What every accuracy standard is made of."""

import math
from dataclasses import dataclass

import torch

from trueport.tensors.host import widen

MISPLACED = "NaN or infinity is not where the reference has it"


@dataclass(frozen=True)
class Rejection:
    wrong: torch.Tensor  # which elements
    reason: str = ""
    excess: float = math.inf  # the error, in multiples of the most that would have passed


def reject(wrong: torch.Tensor, reason: str = "") -> Rejection | None:
    return Rejection(wrong, reason) if wrong.any() else None


def parts(tensor: torch.Tensor) -> torch.Tensor:
    """In fp64, with a last axis for the real and, if there is one, the imaginary part."""
    wide = widen(tensor)
    return torch.view_as_real(wide) if wide.is_complex() else wide.unsqueeze(-1)


def same_special(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Where both are finite, both NaN, or the same infinity."""
    both_finite = first.isfinite() & second.isfinite()
    return both_finite | (first == second) | (first.isnan() & second.isnan())
