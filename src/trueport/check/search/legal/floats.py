"""What a floating tensor of the example shows of its domain, and other tensors in that domain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from trueport.tensors.host import widen

_QUANTILES = 256
_MANY = 16  # elements, which are not all positive, or all below 1, by chance

Rule = Callable[[torch.Tensor], torch.Tensor]


def _halves(x: torch.Tensor) -> torch.Tensor:
    return x[..., torch.arange(x.shape[-1]) % max(1, x.shape[-1] // 2)]


def _square(rule: Rule) -> Rule:
    return lambda x: rule(x) if x.dim() > 1 and x.shape[-1] == x.shape[-2] else x + 1


def _definite(x: torch.Tensor) -> torch.Tensor:
    x = (x + x.mT) / 2
    least = torch.linalg.eigvalsh(x)[..., :1, None]
    return torch.where(least > 0, x, x + (x.abs().mean() - 2 * least) * torch.eye(x.shape[-1]))


# Each makes a tensor so, and leaves one alone that is so already. The first that holds is kept.
_STRUCTURES: dict[str, Rule] = {
    "sums to one along its last axis": lambda x: x.abs() / x.abs().sum(-1, keepdim=True),
    "sums to one along axis 1": lambda x: x.abs() / x.abs().sum(min(1, x.dim() - 1), keepdim=True),
    "holds logarithms of probabilities": lambda x: x.log_softmax(-1),
    "holds logarithms of probabilities along axis 1": lambda x: x.log_softmax(min(1, x.dim() - 1)),
    "has rows of length one": lambda x: x / x.norm(dim=-1, keepdim=True),
    "is sorted": lambda x: x.sort(-1).values,
    "is sorted downwards": lambda x: x.sort(-1, descending=True).values,
    "repeats the first half of each row": _halves,
    "repeats each column": lambda x: x[..., torch.arange(x.shape[-1]) // 2 * 2],
    "is lower triangular": _square(torch.tril),
    "is upper triangular": _square(torch.triu),
    "is positive definite": _square(_definite),
    "is symmetric": _square(lambda x: (x + x.mT) / 2),
    "has two of every four elements zero": lambda x: _two_of_four(x),
    "holds powers of two": lambda x: x.sign() * x.abs().log2().round().exp2(),
    "holds whole numbers": torch.round,
}


@dataclass(frozen=True)
class Domain:
    sign: int = 0  # 1 if no element is negative, and -1 if none is positive
    is_fraction: bool = False  # none is over 1 in size
    structure: str = ""
    has_zeros: bool = False
    is_constant: bool = False

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Domain":
        if not tensor.numel() or tensor.is_complex():
            return cls()
        x = _finite(tensor)
        low, high = map(float, x.aminmax())
        # A cosine comes close to 1, and probabilities are positive.
        is_fraction = max(-low, high) <= 1 and (low >= 0 or (x.numel() >= _MANY and high > 0.98))
        structure = next((name for name in _STRUCTURES if _holds(name, x, tensor.dtype)), "")
        return cls(
            sign=(low >= 0) - (high <= 0),
            is_fraction=is_fraction and low < high,
            structure=structure if low < high or "sums" in structure else "",
            has_zeros=bool((x == 0).any()),
            is_constant=low == high,
        )

    def draw(
        self, like: torch.Tensor, shape: Sequence[int], random: np.random.Generator
    ) -> torch.Tensor:
        """With the distribution of `like`."""
        if like.is_complex():
            parts = [self.draw(each, shape, random) for each in (like.real, like.imag)]
            return torch.complex(*parts)
        flat = _finite(like).view(-1).numpy() if like.numel() else random.normal(size=_QUANTILES)
        known = np.sort(flat[:: len(flat) // (16 * _QUANTILES) + 1])
        at = np.asarray(random.uniform(0, len(known) - 1, shape))
        below, steps = at.astype(np.int64), np.diff(known, append=known[-1])
        drawn = torch.from_numpy(np.asarray(known[below] + (at - below) * steps[below]))
        return self.conformed(drawn).to(like.dtype)

    def conformed(self, x: torch.Tensor) -> torch.Tensor:
        """For fp64 values."""
        if self.structure and x.numel() and x.dim():
            return _STRUCTURES[self.structure](x).contiguous()
        return x


def _finite(tensor: torch.Tensor) -> torch.Tensor:
    return widen(tensor).nan_to_num(0, 0, 0)


def _holds(structure: str, x: torch.Tensor, dtype: torch.dtype) -> bool:
    """Only where chance is no explanation."""
    least = 2 if "sums" in structure or "logarithms" in structure else 6
    if x.numel() < least or x.shape[-1] < 2:
        return False
    corner = x[tuple(slice(8) for _ in x.shape[2:])] if x.dim() > 3 and "1" not in structure else x
    slack = (
        4
        * max(torch.finfo(dtype).eps, 1e-6)
        * structure.startswith(("sums", "has rows", "holds log"))
    )
    return torch.allclose(_STRUCTURES[structure](corner), corner, rtol=min(slack, 0.05), atol=0)


def _two_of_four(x: torch.Tensor) -> torch.Tensor:
    if x.shape[-1] % 4:
        return x * 0
    groups = x.unflatten(-1, (-1, 4))
    return torch.scatter(groups, -1, groups.abs().argsort(-1)[..., :2], 0).flatten(-2)
