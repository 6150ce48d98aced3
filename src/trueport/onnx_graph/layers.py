"""The layers that multiply and add, where a narrow type pays."""

import math
from collections.abc import Callable

import onnx_ir as ir

from trueport.onnx_graph.operators import LAYERS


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
