"""What `--exclude` names."""

from collections.abc import Sequence

import onnx_ir as ir

from trueport.onnx_graph.arguments import matching
from trueport.onnx_graph.traversal import key, modules_around, values_of


def excluded(model: ir.Model, patterns: Sequence[str]) -> dict[str, str]:
    """Tensors, each with its kind of reason for `make_plan`."""
    named: dict[str, dict[str, str]] = {}
    for value in values_of(model):
        node = value.producer()
        for name in filter(None, (node.name if node else None, *modules_around(node))):
            named.setdefault(name, {})[str(value.name)] = "node"
    for value in values_of(model):
        own = named.setdefault(str(value.name), {})
        if value.is_initializer():  # folding may replace a weight, but not its reader's result
            own |= {key(node): "node" for node in value.consumers()}
        own[str(value.name)] = "excluded"
    names = matching(named, patterns, "no node, tensor or module")
    found = (pair for name in names for pair in named[name].items())
    return dict(sorted(found, key=lambda pair: pair[1] == "excluded"))
