"""Giving each token the whole INT8 range, with ordinary operators and a fixed scale.

A rotation spreads each outlier over a block of channels, and the weights turn the same way. Each
token is then divided by its own peak, and the layer's result multiplied by it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx_ir as ir

from trueport.int8.tuning.linear import Floats
from trueport.onnx_graph.editing import Namer, follow
from trueport.onnx_graph.traversal import key

BLOCKS = (1, 4, 8, 16, 32)  # 1 turns nothing
_LEAST_PEAK = np.float32(2.0**-14)  # for a token of zeros; a normal number in FP16 too


def rotated(rows: Floats, block: int) -> Floats:
    return (rows.reshape(-1, block) @ _hadamard(block)).reshape(rows.shape) if block > 1 else rows


def token_peaks(rows: Floats) -> Floats:
    return np.asarray(np.maximum(np.abs(rows).max(-1, keepdims=True), _LEAST_PEAK))


def read_per_token(layers: Sequence[ir.Node], block: int, namer: Namer) -> None:
    """The layers share their first input, and are in running order. Their weights are rotated."""
    first, value = layers[0], layers[0].inputs[0]
    assert value
    assert first.graph
    name = value.name

    def op(kind: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        return namer.before(first, ir.node(kind, inputs, attributes), f"{name}_{kind.lower()}")

    def constant(role: str, content: Any) -> ir.Value:
        return namer.initializer(f"{name}_{role}", np.asarray(content))

    if block > 1:
        blocks = op("Reshape", value, constant("blocks", np.array([-1, block], np.int64)))
        turned = op("MatMul", blocks, constant("rotation", _hadamard(block)))
        value = op("Reshape", turned, op("Shape", value))
    if first.graph.opset_imports[""] < 18:
        peaks = op("ReduceMax", op("Abs", value), axes=[-1])
    else:
        peaks = op("ReduceMax", op("Abs", value), constant("axes", np.array([-1], np.int64)))
    peaks = op("Max", peaks, constant("least_peak", _LEAST_PEAK))
    value = op("Div", value, peaks)
    value.dtype = ir.DataType.FLOAT
    for layer in layers:
        layer.replace_input_with(0, value)
        if bias := next(iter(layer.inputs[2:]), None):
            layer.resize_inputs(2)
            follow(layer, "Add", bias, namer.fresh(f"{key(layer)}_unbiased"))
        follow(layer, "Mul", peaks, namer.fresh(f"{key(layer)}_per_token"))


@cache
def _hadamard(size: int) -> Floats:
    if size == 1:
        return np.ones((1, 1), np.float32)
    return np.asarray(np.kron(_hadamard(size // 2), [[1, 1], [1, -1]]) / 2**0.5, np.float32)
