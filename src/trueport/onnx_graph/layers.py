"""The layers that multiply and add, where a narrow type pays."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.onnx_graph.operators import LAYERS

Floats = NDArray[np.float32]


def layers_of(model: ir.Model) -> list[ir.Node]:
    return [node for node in model.graph.all_nodes() if is_layer(node)]


def is_layer(node: ir.Node) -> bool:
    return node.op_type in LAYERS and not node.domain and len([*filter(None, node.inputs[:2])]) == 2


def factors(layer: ir.Node) -> tuple[ir.Value, ir.Value]:
    """The two inputs that a layer multiplies."""
    first, second = filter(None, layer.inputs[:2])
    return first, second


def channel_axis(layer: ir.Node, rank: int) -> int | None:
    """The axis of a layer's second input that has one entry for each output channel."""
    if layer.op_type == "Conv":
        return 0
    if layer.op_type == "ConvTranspose":
        return 1
    if layer.op_type == "Gemm":
        return 0 if layer.attributes.get_int("transB", 0) else 1
    return rank - 1 if rank > 1 else None


def multiply_adds(
    layer: ir.Node, shape: Callable[[ir.Value], tuple[int, ...] | None]
) -> int | None:
    data, weight, result = map(shape, (*factors(layer), layer.outputs[0]))
    if not weight or result is None:
        return None
    if layer.op_type == "ConvTranspose":
        return math.prod(data) * math.prod(weight[1:]) if data else None
    if layer.op_type == "Conv":
        return math.prod(result) * math.prod(weight[1:])
    is_transposed = len(weight) == 1 or channel_axis(layer, len(weight)) == 0
    return math.prod(result) * weight[-1 if is_transposed else -2]


class Window:
    """Of a convolution or a pool. It slides over `wide`, and has `narrow` places there."""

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
