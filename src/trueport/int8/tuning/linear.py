"""A layer with stored weights, seen as one matrix for each group."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.qdq.passes.insertion import weight_scale
from trueport.int8.qdq.saturation import NO_PAIRS, Pairs
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.layers import channel_axis, factors, is_layer

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Linear:
    """A row of its input holds each channel's taps side by side: one tap, but for a Conv."""

    node: ir.Node
    shape: tuple[int, ...]  # of the weights
    is_safe: bool = False  # whether no pair of them may saturate a kernel

    @staticmethod
    def of(node: ir.Node, is_safe: bool = False) -> "Linear | None":
        if not is_layer(node) or node.op_type == "ConvTranspose":
            return None
        (data, weight), attributes = factors(node), node.attributes
        if data.const_value is not None or weight.const_value is None:
            return None
        shape = tuple(weight.const_value.shape.numpy())
        is_plain = (
            (node.op_type == "Conv" or len(shape) == 2)
            and all(each.const_value is not None for each in node.inputs[2:] if each)
            and not attributes.get_int("transA", 0)
            and attributes.get_float("alpha", 1.0) == attributes.get_float("beta", 1.0) == 1
        )
        return Linear(node, shape, is_safe) if is_plain else None

    @property
    def axis(self) -> int:
        """Where its input and its output have their channels."""
        return 1 if self.node.op_type == "Conv" else -1

    @property
    def taps(self) -> int:
        return math.prod(self.shape[2:])

    @property
    def pairs(self) -> Pairs:
        return Pairs.of(self.node, self.shape) if self.is_safe else NO_PAIRS

    def steps(self, matrix: Floats) -> Floats:
        """The scale that each output's weights will get, in a shape that divides the matrix."""
        rows = matrix.reshape(-1, matrix.shape[2])
        return weight_scale(rows, 0, self.pairs.peaks(rows)).reshape(*matrix.shape[:2], 1)

    def matrix(self) -> Floats:
        """Groups, outputs of a group, inputs of a group."""
        weight = stored(factors(self.node)[1]).astype(np.float32, copy=False)
        weight = weight.T if self._is_transposed else weight
        groups = self.node.attributes.get_int("group", 1)
        return weight.reshape(groups, len(weight) // groups, -1)

    def weight(self, matrix: NDArray[Any]) -> NDArray[Any]:
        return matrix[0].T if self._is_transposed else matrix.reshape(self.shape)

    def spread(self, channels: Floats) -> Floats:
        """One number for each input channel, as one for each entry of a row."""
        return np.repeat(channels, self.taps)

    @property
    def _is_transposed(self) -> bool:
        return channel_axis(self.node, len(self.shape)) == 1


def by_input(matrix: Floats, row: Floats) -> Floats:
    """A row in the shape that multiplies each input's weights."""
    return row.reshape(len(matrix), 1, -1)


def multiply(rows: Floats, matrix: Floats) -> Floats:
    grouped = rows.reshape(len(rows), len(matrix), -1).swapaxes(0, 1)
    return (grouped @ matrix.swapaxes(1, 2)).swapaxes(0, 1).reshape(len(rows), -1)
