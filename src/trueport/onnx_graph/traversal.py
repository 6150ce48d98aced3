"""Short walks along a graph."""

import re
from collections.abc import Collection, Iterator

import onnx_ir as ir

from trueport.onnx_graph.operators import SHAPE_OPS


def operator_of(value: ir.Value | None) -> str | None:
    node = value and value.producer()
    return node.op_type if node else None


def title(node: ir.Node) -> str:
    return str(node.name or node.outputs[0].name)


def module_of(node: ir.Node | None) -> str:
    """The path of the PyTorch module that made it, as either exporter records it, or nothing."""
    if not node:
        return ""
    if scopes := re.findall("'([^']*)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", "")):
        return str(scopes[-2]) if len(scopes) > 1 else ""
    return ".".join(node.name.split("/")[1:-1]) if node.name and node.name[0] == "/" else ""


def modules_around(node: ir.Node | None) -> list[str]:
    """Its module, and each that holds that one."""
    parts = module_of(node).split(".")
    return [".".join(parts[: end + 1]) for end, part in enumerate(parts) if part]


def module_near(value: ir.Value) -> str:
    """That of its producer, or else of a reader: an optimizer's new nodes record none."""
    return next(filter(None, map(module_of, (value.producer(), *value.consumers()))), "")


def placed(value: ir.Value, name: str = "") -> str:
    """A tensor's name, or another for it, and its module if the name does not tell that."""
    module, name = module_near(value), name or str(value.name)
    return name if module in name.replace("/", ".") else f"{name} in {module}"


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


def bodies(node: ir.Node) -> list[ir.Graph]:
    """The branches of an If, or the body of a loop."""
    graphs = (each for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH)
    return [each.as_graph() for each in graphs]


def inner_nodes(node: ir.Node) -> Iterator[ir.Node]:
    """The nodes in a node's bodies, at any depth."""
    for body in bodies(node):
        yield from body.all_nodes()


def values_of(model: ir.Model) -> list[ir.Value]:
    """All that have a name, in bodies too."""
    given = (v for graph in model.graphs() for v in (*graph.inputs, *graph.initializers.values()))
    made = (value for node in model.graph.all_nodes() for value in node.outputs)
    return [value for value in (*given, *made) if value.name]


def operands(node: ir.Node) -> list[ir.Value]:
    """What a node reads from its own graph, including what its branches or body capture."""
    captured = (value for inner in inner_nodes(node) for value in filter(None, inner.inputs))
    return [*filter(None, node.inputs), *(each for each in captured if each.graph is node.graph)]


def running_order(model: ir.Model) -> list[ir.Value]:
    """The values of a model, with each weight where it is first read."""
    used = (each for node in model.graph for each in (*node.inputs, *node.outputs) if each)
    return list(dict.fromkeys([*model.graph.inputs, *used]))
