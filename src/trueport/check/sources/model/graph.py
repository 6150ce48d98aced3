"""A model's graph with the value of each node, from which any set of nodes can be run alone."""

import operator
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx, nn

from trueport.check.sources.model.piece import Piece, Whole
from trueport.tensors.arguments import map_leaves


class Graph:
    """Raises whatever `torch.export` does."""

    def __init__(self, whole: Piece) -> None:
        # With no decompositions this only makes it functional, so a node's value is final.
        program = torch.export.export(whole.module, tuple(whole.inputs)).run_decompositions({})
        stored, given = {**program.state_dict, **program.constants}, iter(whole.inputs)
        specs = program.graph_signature.input_specs
        self._weights = {each.arg.name for each in specs if each.target}
        interpreter = fx.Interpreter(program.graph_module, garbage_collect_values=False)
        interpreter.run(*(stored[each.target] if each.target else next(given) for each in specs))
        self._values = {node: map_leaves(each, _leaf) for node, each in interpreter.env.items()}
        # An assertion has no value, and a `getitem` goes with the node whose result it picks.
        self.nodes = [
            node
            for node in program.graph.nodes
            if node.op == "call_function" and node.users and node.target is not operator.getitem
        ]

    def part(self, positions: Sequence[int]) -> Piece:
        """What it reads from other nodes is an input, and what those read of it is a result."""
        graph, holder = fx.Graph(), nn.Module()
        copies: dict[fx.Node, Any] = {}
        inputs: list[torch.Tensor] = []
        members = dict.fromkeys(x for at in positions for x in _with_picks(self.nodes[at]))
        outer = dict.fromkeys(
            x for each in members for x in each.all_input_nodes if x not in members
        )
        for node in sorted(outer, key=lambda node: node.name in self._weights):
            value, name = self._values[node], node.name.replace("_model_", "_", 1)
            if not isinstance(value, torch.Tensor | nn.Module):
                copies[node] = value
            elif isinstance(value, torch.Tensor) and node.name not in self._weights:
                copies[node] = graph.placeholder(name)
                inputs.append(value)
            else:  # a weight stays one, since a backend may fold it into its neighbours
                _hold(holder, name, value)
                copies[node] = graph.get_attr(name)
        for node in members:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {}
        ends = [
            copies[each]
            for each in members
            if isinstance(self._values[each], torch.Tensor) and each.users.keys() - members.keys()
        ]
        graph.output(ends)
        return Piece(fx.GraphModule(holder, graph), inputs, [each.name for each in ends])


def origin_of(node: fx.Node) -> str:
    """As in "layer1.0.bn1 (BatchNorm2d), resnet.py:97"."""
    modules = [
        f"{path.removeprefix(Whole.PREFIX)} ({kind.rpartition('.')[2]})"
        for path, kind in node.meta.get("nn_module_stack", {}).values()
        if path.startswith(Whole.PREFIX)
    ]
    packages = tuple(f"{os.path.dirname(each)}/" for each in (torch.__file__, __file__))  # noqa: PTH120
    lines = [
        f"{_shortened(file)}:{line}"
        for file, line in re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
        if not file.startswith(packages)
    ]
    return ", ".join([*modules[-1:], *lines[-1:]])


def _shortened(file: str) -> str:
    return os.path.relpath(file).rpartition("site-packages/")[2]


def _with_picks(node: fx.Node) -> Iterator[fx.Node]:
    yield node
    for user in node.users:
        if user.target is operator.getitem:
            yield from _with_picks(user)


def _leaf(value: Any) -> Any:
    is_tensor = isinstance(value, torch.Tensor)
    return value.detach().requires_grad_(value.requires_grad) if is_tensor else value


def _hold(holder: nn.Module, name: str, value: torch.Tensor | nn.Module) -> None:
    if isinstance(value, nn.Module):
        holder.add_module(name, value)
    elif value.requires_grad:
        holder.register_parameter(name, nn.Parameter(value))
    else:
        holder.register_buffer(name, value)
