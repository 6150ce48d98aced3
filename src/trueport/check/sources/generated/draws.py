"""Other values for a problem's inputs.

It is the problem's own random draws that are replaced. Whatever its code builds from them, such as
a triangle, a distribution or a symmetric matrix, is then as legal as before.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from trueport.tensors.host import generator

_DRAWS = {
    *(torch.rand, torch.randn, torch.rand_like, torch.randn_like),
    *(torch.Tensor.uniform_, torch.Tensor.normal_),
}


@dataclass(frozen=True)
class Draw:
    words: str  # as in "with ... inputs"
    shape: Callable[[torch.Tensor], torch.Tensor]  # from standard normal values
    for_fp16: Callable[[torch.Tensor], torch.Tensor] | None = None  # whose squares overflow at 256
    for_bf16: Callable[[torch.Tensor], torch.Tensor] | None = None  # which has few digits

    @property
    def has_a_scale(self) -> bool:
        """Then its magnitudes are worth trying without their signs."""
        return self.for_fp16 is not None


OWN = "own"
DRAWS = {
    "signed": Draw("signed", lambda normal: normal),
    "negative": Draw("negative", lambda normal: -1 - 3 * normal.abs()),
    "large": Draw("large (about 100)", lambda normal: 100 * normal, lambda normal: 6 * normal),
    "small": Draw("small (about 0.001)", lambda normal: normal / 1e3, lambda normal: normal / 16),
    "shifted": Draw(
        "shifted (far from 0, ± 1)",
        lambda normal: 1000 + normal,
        lambda normal: 4 + normal,
        lambda normal: 100 + normal,
    ),
    "tied": Draw("whole-numbered", lambda normal: (1.5 * normal).round()),
    "huge": Draw("huge (about 100,000)", lambda normal: 1e5 * normal, lambda normal: 8 * normal),
}


class Redrawing(TorchFunctionMode):
    """Replaces every floating draw, or the one with the number `only`."""

    def __init__(
        self, draw: Draw, seed: int, only: int | None = None, is_positive: bool = False
    ) -> None:
        super().__init__()
        self._draw, self._only, self._is_positive = draw, only, is_positive
        self._random = generator(seed)  # not torch's, whose integers are to stay as they were
        self.count = 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _DRAWS and result.is_floating_point():
            self.count += 1
            # A single number is a setting, such as a scale or a probability.
            if self._only in (None, self.count - 1) and result.numel() > 1:
                is_narrow = torch.finfo(result.dtype).max < 1e5
                shape = (is_narrow and self._draw.for_fp16) or self._draw.shape
                shape = (result.dtype == torch.bfloat16 and self._draw.for_bf16) or shape
                normal = self._random.standard_normal(tuple(result.shape), "float32")
                values = shape(torch.from_numpy(normal))
                result.detach().copy_(values.abs() if self._is_positive else values)
        return result
