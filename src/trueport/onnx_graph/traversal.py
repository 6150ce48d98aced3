"""Short walks along a graph."""

from collections.abc import Collection, Iterator

import onnx_ir as ir

from trueport.onnx_graph.operators import SHAPE_OPS


def operator_of(value: ir.Value | None) -> str | None:
    node = value and value.producer()
    return node.op_type if node else None


def title(node: ir.Node) -> str:
    return str(node.name or node.outputs[0].name)


def key(node: ir.Node) -> str:
    return str(node.outputs[0].name)


def source(value: ir.Value, through: Collection[str] = SHAPE_OPS) -> ir.Value:
    """The tensor that this one comes from, by way of these operators alone."""
    while (node := value.producer()) and node.op_type in through and node.inputs[0]:
        value = node.inputs[0]
    return value


def readers(value: ir.Value, through: Collection[str] = SHAPE_OPS) -> Iterator[tuple[ir.Node, int]]:
    """Each node that reads the tensor, at once or after these operators, and as which input."""
    for node, index in value.uses():
        if node.op_type in through and index == 0:
            yield from readers(node.outputs[0], through)
        elif node.op_type not in ("Shape", "Size"):
            yield node, index


def only_reader(value: ir.Value) -> ir.Node | None:
    nodes = value.consumers()
    return nodes[0] if len(nodes) == 1 and not value.is_graph_output() else None


def inner_nodes(node: ir.Node) -> Iterator[ir.Node]:
    """The nodes in the branches or the body of a node, at any depth."""
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield from ir.traversal.RecursiveGraphIterator(attribute.as_graph())


def operands(node: ir.Node) -> list[ir.Value]:
    """What a node reads from its own graph, including what its branches or body capture."""
    captured = (value for inner in inner_nodes(node) for value in filter(None, inner.inputs))
    return [*filter(None, node.inputs), *(each for each in captured if each.graph is node.graph)]


def running_order(model: ir.Model) -> list[ir.Value]:
    """The values of a model, with each weight where it is first read."""
    used = (each for node in model.graph for each in (*node.inputs, *node.outputs) if each)
    return list(dict.fromkeys([*model.graph.inputs, *used]))
