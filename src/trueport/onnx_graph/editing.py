"""Small edits that passes share. Each keeps the names of the tensors that remain."""

from itertools import count
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray


class Namer:
    """Makes names and values that the model does not have yet."""

    def __init__(self, model: ir.Model) -> None:
        self._graph = model.graph
        self._taken = {node.name for node in model.graph.all_nodes()}
        for graph in model.graphs():
            self._taken.update(ir.convenience.create_value_mapping(graph))

    def fresh(self, wish: str) -> str:
        options = (f"{wish}_{number}" if number else wish for number in count())
        name = next(each for each in options if each not in self._taken)
        self._taken.add(name)
        return name

    def before(self, reader: ir.Node, node: ir.Node, wish: str) -> ir.Value:
        """Insert a new node, and name its result."""
        reader.prepend(node)
        node.outputs[0].name = self.fresh(wish)
        return node.outputs[0]

    def initializer(self, wish: str, content: NDArray[Any]) -> ir.Value:
        tensor = ir.tensor(content, name=self.fresh(wish))
        kind = ir.TensorType(tensor.dtype)
        value = ir.Value(
            name=tensor.name, type=kind, shape=ir.Shape(content.shape), const_value=tensor
        )
        self._graph.register_initializer(value)
        return value


def absorb(node: ir.Node, follower: ir.Node) -> None:
    """Remove the only reader of a node's result, which the node now computes itself."""
    result, old = node.outputs[0], follower.outputs[0]
    name, result.type, result.shape = old.name, old.type, old.shape
    old.replace_all_uses_with(result, replace_graph_outputs=True)
    assert follower.graph
    follower.graph.remove(follower, safe=True)
    result.name = name


def interpose(node: ir.Node, follower: ir.Node, old_name: str) -> None:
    """Put a reader of one of a node's results before all others. That result gets `old_name`."""
    value, result = follower.inputs[0], follower.outputs[0]
    assert value
    node.append(follower)
    value.replace_all_uses_with(result, replace_graph_outputs=True)
    follower.replace_input_with(0, value)
    value.name, result.name = old_name, value.name


def follow(node: ir.Node, operator: str, operand: ir.Value, old_name: str) -> ir.Node:
    """Interpose an operator that keeps the type and the shape of the node's result."""
    result = node.outputs[0]
    follower = ir.node(operator, [result, operand])
    follower.outputs[0].type, follower.outputs[0].shape = result.type, result.shape
    interpose(node, follower, old_name)
    return follower
