"""The edits of weights that a recipe asks for, before any Q/DQ."""

from collections.abc import Collection, Iterator

import numpy as np
import onnx_ir as ir

from trueport.int8.tuning import channels
from trueport.int8.tuning.channels import bias_slot
from trueport.int8.tuning.linear import Linear, by_input, steps
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, Recipe
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.traversal import key, only_reader


class Rewriter:
    """Works on a copy of the float model. Smoothing alone leaves what it computes unchanged."""

    def __init__(self, prepared: PreparedModel, recipe: Recipe, arrays: Arrays) -> None:
        self._prepared, self._recipe, self._arrays = prepared, recipe, arrays
        self.model = prepared.model.clone()
        self.nodes = {key(node): node for node in self.model.graph}  # by their first names
        self._namer = Namer(self.model)

    def rewrite(self, quantized: Collection[str], *, rounds: bool = True) -> None:
        """`quantized` are the INT8 layers."""
        smoothings = {n: t.smoothing for n, t in self._recipe.tensors.items() if t.smoothing}
        for name, smoothing in smoothings.items():
            if ("scale", name) in self._arrays:
                readers = [
                    r for r in self._prepared.readers[name] if smoothing.into or r in quantized
                ]
                self._smooth_readers(name, readers, is_folded=bool(smoothing.into))
        for name in self._prepared.linear:
            if rounds and name in quantized:
                self._round(name)
        # Last, since it scales whole outputs of a layer, which leaves their codes as they are.
        for name, smoothing in smoothings.items():
            if smoothing.into:
                vectors = self._arrays["folded_scale", name], self._arrays["folded_shift", name]
                channels.rescale(self.nodes[smoothing.into], *vectors, self._namer)

    def _smooth_readers(self, name: str, readers: list[str], is_folded: bool) -> None:
        scale, shift = self._arrays["scale", name], self._arrays["shift", name]
        smoothed: ir.Value | None = None
        for layer in map(self._linear, readers):
            node, matrix = layer.node, layer.matrix()
            if shift.any():
                offsets = layer.spread(shift).reshape(len(matrix), -1)
                bias = np.einsum("goi,gi->go", matrix, offsets, dtype=np.float64)
                channels.add_bias(node, bias.ravel(), self._namer)
            weight = layer.weight(matrix * by_input(matrix, layer.spread(scale)))
            channels.replace(node, 1, weight, self._namer)
            if not is_folded and (value := node.inputs[0]):
                smoothed = smoothed or channels.rescaled(value, scale, shift, node, self._namer)
                node.replace_input_with(0, smoothed)

    def _round(self, name: str) -> None:
        layer, choices = self._linear(name), self._recipe.layers[name]
        if choices.rounding == "compensated":
            matrix = layer.matrix()
            step = steps(matrix)
            codes = np.rint(matrix / step) + self._arrays["nudges", name]
            channels.replace(layer.node, 1, layer.weight(codes * step), self._namer)
        if choices.bias_correction:
            channels.add_bias(layer.node, self._arrays["correction", name], self._namer)

    def _linear(self, name: str) -> Linear:
        return Linear(self.nodes[name], self._prepared.linear[name].shape)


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
