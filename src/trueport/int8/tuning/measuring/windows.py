"""The sliding window of a convolution or a pool."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.tuning.linear import Floats


class Window:
    """`wide` is the size of what it slides over, and `narrow` the number of its places."""

    def __init__(
        self, node: ir.Node, kernel: Sequence[int], wide: Sequence[int], narrow: Sequence[int]
    ) -> None:
        def numbers(name: str, default: int) -> NDArray[Any]:
            return np.array(node.attributes.get_ints(name, [default] * len(wide))[: len(wide)])

        self._kernel, self._wide, self._narrow = tuple(kernel), np.array(wide), np.array(narrow)
        self._strides, self._dilations = numbers("strides", 1), numbers("dilations", 1)
        reach = (self._narrow - 1) * self._strides + (np.array(kernel) - 1) * self._dilations + 1
        self._before = numbers("pads", 0)
        if (mode := node.attributes.get_string("auto_pad", "")).startswith("SAME"):
            self._before = (np.maximum(reach - wide, 0) + (mode == "SAME_LOWER")) // 2
        self._padded = np.maximum(reach, self._before + wide)

    def padded(self, tensor: Floats, fill: float = 0.0) -> Floats:
        after = self._padded - self._before - self._wide
        widths = [(0, 0), (0, 0), *zip(self._before, after, strict=True)]
        return np.pad(tensor, widths, constant_values=fill) if np.any(widths) else tensor

    def zeros(self, like: Floats) -> Floats:
        return np.zeros((*like.shape[:2], *self._padded), np.float32)

    def cropped(self, padded: Floats) -> Floats:
        inside: Any = (..., *map(slice, self._before, self._before + self._wide))
        return np.asarray(padded[inside])

    def taps(self) -> Iterator[tuple[Any, ...]]:
        """For each tap, the index of what it reads in the padded tensor."""
        for tap in np.ndindex(self._kernel):
            start = self._dilations * tap
            stop = start + (self._narrow - 1) * self._strides + 1
            yield (..., *map(slice, start, stop, self._strides))

    def patches(self, tensor: Floats, places: NDArray[np.intp]) -> Floats:
        """What the window holds at these places, which count through the whole batch."""
        sample, *position = np.unravel_index(places, (len(tensor), *self._narrow))
        padded = self.padded(tensor)
        taps = [padded[tap][(sample, slice(None), *position)] for tap in self.taps()]
        return np.stack(taps, axis=-1).reshape(len(places), -1)
