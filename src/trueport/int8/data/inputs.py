"""What a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None  # a string is a free dimension; None is any rank

    def __str__(self) -> str:
        shape = "of any shape" if self.shape is None else shown(self.shape)
        return f"the input {self.name!r} ({self.dtype} {shape})"

    @property
    def fixed_batch(self) -> int | None:
        return self.shape[0] if self.shape and isinstance(self.shape[0], int) else None

    def fits(self, shape: Sequence[int | None]) -> bool:
        """None stands for a size that is yet to be chosen."""
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            isinstance(wanted, str) or size in (wanted, None)
            for size, wanted in zip(shape, self.shape, strict=True)
        )

    def cast(self, array: NDArray[Any]) -> NDArray[Any]:
        """Floats may be rounded, but an integer input gets exactly the values that were given."""
        with np.errstate(invalid="ignore", over="ignore"):
            result = array.astype(self.dtype, order="C")
        if self.dtype.kind != "f" and (changed := result != array).any():
            raise InputError(f"{self} cannot hold the value {array[changed].flat[0]}")
        return result


def shown(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"
