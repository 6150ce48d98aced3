"""Edits that scale and shift the channels of a node's result, by changing its constants."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.tuning.linear import Floats, Linear
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.traversal import only_reader

_WITH_BIAS = ("Conv", "Gemm", "LayerNormalization")


def gain_index(node: ir.Node) -> int | None:
    """Which input holds the constants that scale the node's channels, if one does."""
    if Linear.of(node):
        return 1
    if node.domain:
        return None
    if node.op_type in ("LayerNormalization", "RMSNormalization"):
        is_stored = all(_is_vector(each) for each in node.inputs[1:] if each)
        return 1 if is_stored else None
    return _vector_index(node) if node.op_type == "Mul" else None


def bias_slot(node: ir.Node) -> tuple[ir.Node, int] | None:
    """The node and the input that hold its bias: its own, or that of the Add after it."""
    if node.op_type in _WITH_BIAS:
        return (node, 2) if any(node.inputs[2:]) else None
    add = only_reader(node.outputs[0])
    is_add = add and add.op_type == "Add" and add.graph is node.graph
    index = _vector_index(add) if add and is_add else None
    return (add, index) if add and index is not None else None


def add_bias(node: ir.Node, vector: NDArray[Any], namer: Namer) -> None:
    if not vector.any():
        return
    gain = node.inputs[gain_index(node) or 0]
    assert gain
    result, dtype = node.outputs[0], stored(gain).dtype
    if slot := bias_slot(node):
        replace(*slot, _constant(*slot) + vector, namer)
        return
    bias = namer.initializer(f"{result.name}_bias", vector.astype(dtype))
    if node.op_type in _WITH_BIAS:
        node.resize_inputs(3)
        node.replace_input_with(2, bias)
        return
    add = ir.node("Add", [result, bias])
    node.append(add)
    total, name = add.outputs[0], result.name
    total.type, total.shape = result.type, result.shape
    result.replace_all_uses_with(total, replace_graph_outputs=True)
    add.replace_input_with(0, result)
    result.name = namer.fresh(f"{name}_unbiased")
    total.name = name


def rescale(node: ir.Node, scale: Floats, shift: Floats, namer: Namer) -> None:
    """Its result, with the bias, becomes (result - shift) / scale."""
    add_bias(node, -shift, namer)
    index = gain_index(node)
    assert index is not None
    if layer := Linear.of(node):
        matrix = layer.matrix()
        replace(node, index, layer.weight(matrix / scale.reshape(len(matrix), -1, 1)), namer)
    else:
        replace(node, index, _constant(node, index) / scale, namer)
    if slot := bias_slot(node):
        replace(*slot, _constant(*slot) / scale, namer)


def rescaled(
    value: ir.Value, scale: Floats, shift: Floats, reader: ir.Node, namer: Namer
) -> ir.Value:
    """(value - shift) / scale along the last axis, from new nodes before `reader`."""
    name = value.name
    for operator, vector, neutral in (("Mul", 1 / scale, 1), ("Add", -shift / scale, 0)):
        if (vector != neutral).any():
            constant = namer.initializer(f"{name}_smoothing_{operator.lower()}", vector)
            node = ir.node(operator, [value, constant])
            reader.prepend(node)
            value = node.outputs[0]
            value.name, value.dtype = namer.fresh(f"{name}_smoothed"), ir.DataType.FLOAT
    return value


def replace(node: ir.Node, index: int, content: NDArray[Any], namer: Namer) -> None:
    """The constant is a new one, since another node may share the old."""
    old = node.inputs[index]
    assert old
    assert old.const_value is not None
    content = np.ascontiguousarray(content, old.const_value.dtype.numpy())
    name = str(old.name)
    if len(old.uses()) == 1 and not old.is_graph_output():
        old.const_value, old.shape = ir.tensor(content, name=name), ir.Shape(content.shape)
    else:
        node.replace_input_with(index, namer.initializer(name, content))


def _constant(node: ir.Node, index: int) -> NDArray[Any]:
    value = node.inputs[index]
    assert value
    return stored(value)


def _is_vector(value: ir.Value | None) -> bool:
    tensor = value.const_value if value else None
    return bool(tensor is not None and tensor.size > 1 and tensor.shape[-1] == tensor.size)


def _vector_index(node: ir.Node) -> int | None:
    return next((index for index, each in enumerate(node.inputs) if _is_vector(each)), None)
