"""What `--exclude` names."""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from trueport.onnx_graph.arguments import matching
from trueport.onnx_graph.traversal import key, module_of, values_of


def excluded(model: ir.Model, patterns: Sequence[str]) -> dict[str, str]:
    """Tensors, each with its kind of reason for `make_plan`."""
    named: dict[str, dict[str, str]] = {}
    for value in values_of(model):
        for name in _names(value.producer()):
            named.setdefault(name, {})[str(value.name)] = "node"
    for value in values_of(model):
        own = named.setdefault(str(value.name), {})
        if value.is_initializer():  # folding may replace a weight, but not its reader's result
            own |= {key(node): "node" for node in value.consumers()}
        own[str(value.name)] = "excluded"
    names = matching(named, patterns, "no node, tensor or module")
    found = (pair for name in names for pair in named[name].items())
    return dict(sorted(found, key=lambda pair: pair[1] == "excluded"))


def _names(node: ir.Node | None) -> Iterator[str]:
    """Its own, and those of the modules that it lies in."""
    parts = module_of(node).split(".")
    modules = (".".join(parts[: end + 1]) for end in range(len(parts)))
    return filter(None, (node.name if node else None, *modules))
