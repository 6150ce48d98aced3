"""Tensors of two values: booleans, zeros and ones, or zero and minus infinity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from trueport.tensors.host import widen

_HIDES = -1e4  # an additive mask at or below this hides an element


@dataclass(frozen=True)
class Mask:
    on: float  # True, 1, or the 0 of an additive mask
    off: float
    form: str  # "causal", "prefix", "one-hot" or "any"
    starts_on: bool  # for the first two forms

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Mask | None":
        if tensor.is_complex() or not tensor.numel():
            return None
        x = widen(tensor)
        low, high = (0.0, 1.0) if tensor.dtype == torch.bool else map(float, x.aminmax())
        is_binary = (low, high) == (0, 1) and (x.numel() >= 8 or tensor.dtype == torch.bool)
        if not (is_binary or (high == 0 and low <= _HIDES)) or ((x != low) & (x != high)).any():
            return None
        bits = torch.atleast_1d(x == high)
        leading = bits == bits.flatten()[0]
        if bits.dim() > 1 and bits.shape[-2] > 1 and torch.equal(leading, _causal(bits.shape)):
            form = "causal"
        elif bits.dim() > 1 and len(bits) > 2 and (bits.sum(-1) == 1).all():
            form = "one-hot"
        else:
            is_prefix = leading[..., 0].all() and (leading.int().diff() <= 0).all()
            form = "prefix" if is_prefix else "any"
        return cls(high, low, form, bool(bits.flatten()[0]))

    def draw(
        self, like: torch.Tensor, shape: Sequence[int], random: np.random.Generator
    ) -> torch.Tensor:
        width = shape[-1] if shape else 1
        columns, one_a_row = torch.arange(width), (*shape[:-1], 1)
        chosen = torch.from_numpy(random.integers(max(width, 1), size=one_a_row))
        share = float((widen(like) == self.on).double().mean())
        if share in (0, 1):
            bits = torch.full(tuple(shape), bool(share))
        elif self.form == "causal":
            bits = _causal(shape) == self.starts_on
        elif self.form == "prefix":
            bits = (columns <= chosen) == self.starts_on
        elif self.form == "one-hot":
            bits = columns == chosen
        else:  # no row is all off, or all on, by chance
            bits = torch.from_numpy(random.random((*shape[:-1], width)) < share)
            bits = (bits & (columns != (chosen + 1) % max(width, 1))) | (columns == chosen)
        return self.filled(bits.reshape(tuple(shape)), like.dtype)

    def filled(self, bits: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        both = torch.tensor([self.off, self.on], dtype=torch.float64)
        return both[bits.long()].to(dtype)


def _causal(shape: Sequence[int]) -> torch.Tensor:
    return torch.ones(tuple(shape), dtype=torch.bool).tril(max(0, shape[-1] - shape[-2]))
