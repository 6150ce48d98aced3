"""Weights that no integer kernel can saturate on.

An x86 processor without VNNI multiplies uint8 by int8 two at a time, and clips the sum of each
pair to 16 bits. So two neighbouring weights are safe if their sum is at most 128 steps.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.codes.quantize import CODES
from trueport.int8.ranges import STEPS
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.layers import channel_axis, factors, layers_of
from trueport.onnx_graph.operators import DEQUANTIZE
from trueport.onnx_graph.traversal import operator_of, title
from trueport.report.text import counted

_LARGEST_SUM = (2**15 - 1) // 255


@dataclass(frozen=True)
class Pairs:
    """The places of the weights that are summed together, in a row of one output's weights."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]

    @staticmethod
    def of(layer: ir.Node, shape: tuple[int, ...]) -> "Pairs":
        """A convolution goes through the channels of one tap after another."""
        if layer.op_type != "Conv":
            order = np.arange(shape[-1 if channel_axis(layer, len(shape)) in (0, None) else -2])
        elif shape[:2] == (layer.attributes.get_int("group", 1), 1):
            order = np.arange(0)  # a depthwise kernel widens first
        else:
            order = np.arange(math.prod(shape[1:])).reshape(shape[1], -1).T.ravel()
        return Pairs(order[:-1:2], order[1::2])

    def sums(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.abs(rows.take(self.first, -1) + rows.take(self.second, -1)))

    def peaks(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.sums(rows).max(-1, initial=0))

    def limit(self, codes: NDArray[Any]) -> None:
        """Where a sum is too large, its smaller weight gives way."""
        row, pair = np.nonzero(self.sums(codes) > STEPS)
        places = np.stack([self.first[pair], self.second[pair]])
        smaller, larger = np.take_along_axis(places, np.abs(codes[row, places]).argsort(0), 0)
        codes[row, smaller] = np.sign(codes[row, larger]) * STEPS - codes[row, larger]


NO_PAIRS = Pairs(np.arange(0), np.arange(0))


def largest_sums(layer: ir.Node, weight: NDArray[Any]) -> NDArray[Any]:
    """For each output channel."""
    axis = channel_axis(layer, weight.ndim)
    if layer.op_type == "Conv":
        rows = weight.reshape(len(weight), -1)
    else:
        rows = weight.swapaxes(-1, -2) if axis else weight
    return Pairs.of(layer, weight.shape).peaks(rows)


def unsafe_layers(model: ir.Model) -> Iterator[Diagnostic]:
    names = [title(layer) for layer in layers_of(model) if _can_saturate(layer)]
    lead = f"{counted(len(names), 'layer')} can saturate on x86 without VNNI:"
    yield from CODES.listing("saturating-weights", names, lead)


def _can_saturate(layer: ir.Node) -> bool:
    """ONNX Runtime fuses a layer whose factors both come from a DQ, one with stored codes."""
    pair = factors(layer)
    if layer.op_type == "ConvTranspose" or any(operator_of(each) != DEQUANTIZE for each in pair):
        return False
    node = pair[1].producer()
    codes = node.inputs[0] if node else None
    if not codes or codes.const_value is None or codes.dtype != ir.DataType.INT8:
        return False
    return bool(largest_sums(layer, stored(codes).astype(np.int16)).max(initial=0) > _LARGEST_SUM)
