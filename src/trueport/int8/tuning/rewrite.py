"""The edits of weights that a recipe asks for, before any Q/DQ: scaling, shifting, rounding."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.tuning.linear import Floats, Linear, by_input
from trueport.int8.tuning.per_token import read_per_token, rotated
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, Recipe
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer, follow
from trueport.onnx_graph.traversal import key, only_reader

_WITH_BIAS = ("Conv", "Gemm", "LayerNormalization")


class Rewriter:
    """Works on a copy of the float model. Smoothing alone leaves what it computes unchanged."""

    def __init__(self, prepared: PreparedModel, recipe: Recipe, arrays: Arrays) -> None:
        self._prepared, self._recipe, self._arrays = prepared, recipe, arrays
        self.model = prepared.model.clone()
        self.nodes = {key(node): node for node in self.model.graph}  # by their first names
        self._namer = Namer(self.model)

    def rewrite(self, quantized: Collection[str]) -> None:
        """`quantized` are the INT8 layers."""
        smoothings = {n: t.smoothing for n, t in self._recipe.tensors.items() if t.smoothing}
        for name, smoothing in smoothings.items():
            if ("scale", name) in self._arrays:
                readers = [
                    r for r in self._prepared.readers[name] if smoothing.into or r in quantized
                ]
                self._smooth_readers(name, readers, is_folded=bool(smoothing.into))
        turned = [
            (readers, tensor.per_token.rotation)
            for name, tensor in self._recipe.tensors.items()
            if tensor.per_token
            and (readers := [each for each in self._prepared.readers[name] if each in quantized])
        ]
        for readers, block in turned:
            for layer in map(self._linear, readers):
                weight = layer.weight(rotated(layer.matrix(), block))
                _set_constant(layer.node, 1, weight, self._namer)
        for name in self._prepared.linear:
            if name in quantized:
                self._round(name)
        # This scales whole outputs of a layer, which leaves their codes as they are.
        for name, smoothing in smoothings.items():
            if smoothing.into:
                vectors = self._arrays["folded_scale", name], self._arrays["folded_shift", name]
                _rescale(self.nodes[smoothing.into], *vectors, self._namer)
        for readers, block in turned:  # last, since it parts each layer from its bias
            read_per_token([self.nodes[each] for each in readers], block, self._namer)

    def _smooth_readers(self, name: str, readers: list[str], is_folded: bool) -> None:
        scale, shift = self._arrays["scale", name], self._arrays["shift", name]
        smoothed: ir.Value | None = None
        for layer in map(self._linear, readers):
            node, matrix = layer.node, layer.matrix()
            if shift.any():
                offsets = layer.spread(shift).reshape(len(matrix), -1)
                bias = np.einsum("goi,gi->go", matrix, offsets, dtype=np.float64)
                _add_bias(node, bias.ravel(), self._namer)
            weight = layer.weight(matrix * by_input(matrix, layer.spread(scale)))
            _set_constant(node, 1, weight, self._namer)
            if not is_folded and (value := node.inputs[0]):
                smoothed = smoothed or _rescaled(value, scale, shift, node, self._namer)
                node.replace_input_with(0, smoothed)

    def _round(self, name: str) -> None:
        layer, choices = self._linear(name), self._recipe.layers[name]
        if choices.rounding == "compensated":
            matrix = layer.matrix()
            step = layer.steps(matrix)
            codes = np.rint(matrix / step) + self._arrays["nudges", name]
            _set_constant(layer.node, 1, layer.weight(codes * step), self._namer)
        if choices.bias_correction:
            _add_bias(layer.node, self._arrays["correction", name], self._namer)

    def _linear(self, name: str) -> Linear:
        return replace(self._prepared.linear[name], node=self.nodes[name])


def rename_smoothed(
    model: ir.Model, prepared: PreparedModel, recipe: Recipe, quantized: Collection[str]
) -> None:
    """A tensor that smoothing changes gives up its name, since tools pair tensors by name."""
    changed = {value.name for value in _changed(prepared, recipe, quantized)}
    namer = Namer(model)
    for value in (value for node in model.graph for value in node.outputs):
        if value.name in changed:
            value.name = namer.fresh(f"{value.name}_smoothed")


def _changed(
    prepared: PreparedModel, recipe: Recipe, quantized: Collection[str]
) -> Iterator[ir.Value]:
    for name, tensor in recipe.tensors.items():
        if not (smoothing := tensor.smoothing):
            continue
        if smoothing.into:
            yield from _up_to(smoothing.into, prepared.values[name])
        for reader in prepared.readers[name] if smoothing.shifted else ():
            node = prepared.nodes[reader]
            if reader in prepared.products:
                yield from _before_softmax(node)
            elif (smoothing.into or reader in quantized) and (slot := bias_slot(node)):
                yield from node.outputs if slot[0] is not node else ()  # the Add makes up for it


def _up_to(owner: str, value: ir.Value | None) -> Iterator[ir.Value]:
    """Along the way of a fold, which passes an attention by its values."""
    while value and (node := value.producer()):
        yield value
        if key(node) == owner:
            return
        inputs = node.inputs[node.op_type == "MatMul" :]
        value = next((each for each in inputs if each and each.const_value is None), None)


def _before_softmax(node: ir.Node | None) -> Iterator[ir.Value]:
    """Centred keys move each row of logits."""
    while node and node.op_type != "Softmax":
        yield node.outputs[0]
        node = only_reader(node.outputs[0])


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


def _add_bias(node: ir.Node, vector: NDArray[Any], namer: Namer) -> None:
    if not vector.any():
        return
    gain = node.inputs[gain_index(node) or 0]
    assert gain
    result, dtype = node.outputs[0], stored(gain).dtype
    if slot := bias_slot(node):
        _set_constant(*slot, _constant(*slot) + vector, namer)
        return
    bias = namer.initializer(f"{result.name}_bias", vector.astype(dtype))
    if node.op_type in _WITH_BIAS:
        node.resize_inputs(3)
        node.replace_input_with(2, bias)
        return
    follow(node, "Add", bias, namer.fresh(f"{result.name}_unbiased"))


def _rescale(node: ir.Node, scale: Floats, shift: Floats, namer: Namer) -> None:
    """Its result, with the bias, becomes (result - shift) / scale."""
    _add_bias(node, -shift, namer)
    index = gain_index(node)
    assert index is not None
    if layer := Linear.of(node):
        matrix = layer.matrix()
        _set_constant(node, index, layer.weight(matrix / scale.reshape(len(matrix), -1, 1)), namer)
    else:
        _set_constant(node, index, _constant(node, index) / scale, namer)
    if slot := bias_slot(node):
        _set_constant(*slot, _constant(*slot) / scale, namer)


def _rescaled(
    value: ir.Value, scale: Floats, shift: Floats, reader: ir.Node, namer: Namer
) -> ir.Value:
    """(value - shift) / scale along the last axis, from new nodes before `reader`."""
    name = value.name
    for operator, vector, neutral in (("Mul", 1 / scale, 1), ("Add", -shift / scale, 0)):
        if (vector != neutral).any():
            constant = namer.initializer(f"{name}_smoothing_{operator.lower()}", vector)
            value = namer.before(reader, ir.node(operator, [value, constant]), f"{name}_smoothed")
            value.dtype = ir.DataType.FLOAT
    return value


def _set_constant(node: ir.Node, index: int, content: NDArray[Any], namer: Namer) -> None:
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
