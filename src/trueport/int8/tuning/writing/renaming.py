"""A tensor that smoothing changes gives up its name, since tools pair tensors by name."""

from collections.abc import Collection, Iterator

import onnx_ir as ir

from trueport.int8.tuning.layout import Layout
from trueport.int8.tuning.recipe import Recipe
from trueport.int8.tuning.writing.channels import bias_slot
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.traversal import key, only_reader


def rename_smoothed(
    model: ir.Model, layout: Layout, recipe: Recipe, quantized: Collection[str]
) -> None:
    changed = {value.name for value in _changed(layout, recipe, quantized)}
    namer = Namer(model)
    for value in (value for node in model.graph for value in node.outputs):
        if value.name in changed:
            value.name = namer.fresh(f"{value.name}_smoothed")


def _changed(layout: Layout, recipe: Recipe, quantized: Collection[str]) -> Iterator[ir.Value]:
    for name, tensor in recipe.tensors.items():
        if not (smoothing := tensor.smoothing):
            continue
        if smoothing.into:
            yield from _up_to(smoothing.into, layout.values[name])
        for reader in layout.readers[name] if smoothing.shifted else ():
            node = layout.nodes[reader]
            if reader in layout.products:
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
