"""Which tokens of a batch are real. What a model gives for padding is never read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NO_IDS = ("mask", "type", "segment", "position")


@dataclass(frozen=True)
class Tokens:
    input: str  # the one that has their length
    real: NDArray[np.bool_]  # batch, length
    ids: NDArray[Any] | None

    @staticmethod
    def of(feeds: Mapping[str, NDArray[Any]]) -> "Tokens | None":
        """ONNX does not mark masks and lengths, so they are known by their names."""
        names = sorted(feeds, key=lambda name: "decoder" not in name)
        tables = [name for name in names if feeds[name].ndim == 2]
        ids = next((name for name in tables if _holds_ids(name, feeds[name])), None)
        if ids and "decoder" in ids:  # the other masks are the encoder's
            names = [name for name in names if "decoder" in name]
        shaped = ids or next((name for name in tables if _is_mask(name, feeds[name])), None)
        if not shaped:
            return None
        count, length = feeds[shaped].shape
        real = np.ones((count, length), bool)
        for name in (name for name in names if "encoder" not in name.lower()):
            array = feeds[name]
            if _is_mask(name, array) and len(array) == count and array.shape[1] >= length:
                marked = array[:, array.shape[1] - length :] != 0  # a cache's tokens come first
                real = ~marked if "pad" in name.lower() else marked
                break
            if "len" in name.lower() and array.shape == (count,) and array.dtype.kind in "iu":
                real = np.arange(length) < array[:, None]
        return Tokens(shaped, real, feeds[ids] if ids else None)

    def axis_in(self, shape: tuple[int, ...]) -> int | None:
        """Where a tensor has them: after the batch, or after the heads too."""
        count, length = self.real.shape
        axes = (1, 2) if len(shape) == 4 else (1,)
        fitting = (axis for axis in axes if shape[axis : axis + 1] == (length,))
        return next(fitting, None) if shape[:1] == (count,) else None


def _holds_ids(name: str, array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iu" and not any(word in name.lower() for word in _NO_IDS)


def _is_mask(name: str, array: NDArray[Any]) -> bool:
    return "mask" in name.lower() and array.ndim == 2 and bool(np.isin(array, (0, 1)).all())
