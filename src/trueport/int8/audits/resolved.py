"""A cache's names, resolved to a model's graph."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.audits import names
from trueport.int8.audits.cache import Cache, Entry
from trueport.int8.targets.tensorrt import SCALE_KEEPING
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.operators import SHAPE_OPS
from trueport.onnx_graph.traversal import operator_of, readers, running_order, source


class ResolvedCache:
    """Sets each entry's kind and operator to what the graph says."""

    def __init__(self, cache: Cache, model: ir.Model) -> None:
        self.cache, self.model = cache, model
        self.constant = constant_values(model)
        self.values: dict[Entry, ir.Value] = {}  # the tensor that an entry is, or is a stage of
        self._tensors = ir.convenience.create_value_mapping(model.graph)
        self._nodes = {node.name: node for node in model.graph.all_nodes() if node.name}
        for entry in cache.entries.values():
            self._resolve(entry)
        self._entries = {v: each for each, v in self.values.items() if each.kind != "stage"}

    def entry(self, value: ir.Value | None) -> Entry | None:
        return self._entries.get(value) if value else None

    def weights(self) -> Iterator[tuple[Entry, NDArray[Any]]]:
        """The entries of constants that the model stores as floats, and their content."""
        for entry, value in self.values.items():
            tensor = value.const_value if entry.kind == "constant" else None
            if tensor and tensor.size and tensor.dtype.is_floating_point():
                yield entry, stored(value)

    @cached_property
    def peaks(self) -> dict[Entry, float]:
        return {entry: float(np.abs(content).max()) for entry, content in self.weights()}

    def in_running_order(self) -> list[Entry]:
        """An entry that the model does not know stays behind the one before it in the file."""
        depths = {value: depth for depth, value in enumerate(running_order(self.model))}
        places, depth = {}, 0
        for entry in self.cache.entries.values():
            if entry in self.values:
                depth = depths.get(self.values[entry], depth)
            places[entry] = depth
        return sorted(places, key=places.__getitem__)

    def neighbours(self, entry: Entry) -> list[Entry]:
        """The entries up to two operators before and after, without counting mere moves."""
        through, found = {*SHAPE_OPS, *SCALE_KEEPING}, {self.values[entry]: None}
        for _ in range(2):
            for value in list(found):
                node = value.producer()
                found |= {
                    source(each, through): None for each in (node.inputs if node else ()) if each
                }
                found |= {out: None for node, _ in readers(value, through) for out in node.outputs}
        return [each for each in map(self.entry, found) if each and each is not entry]

    def role(self, entry: Entry) -> Hashable:
        """Equal for the same tensor of repeated blocks, whatever the exporter called them."""

        def before(value: ir.Value, depth: int) -> Hashable:
            node = value.producer()
            if value in self.constant or not node or not depth:
                return str(value.const_value.shape) if value.const_value else value in self.constant
            return node.op_type, tuple(before(each, depth - 1) for each in node.inputs if each)

        value = self.values[entry]
        return before(value, 4), tuple(sorted(node.op_type for node in value.consumers()))

    def _resolve(self, entry: Entry) -> None:
        name = entry.name
        stem = name.removesuffix(names.SUFFIX)
        if value := self._tensors.get(name):
            entry.kind = "constant" if value in self.constant else "tensor"
        elif (value := self._tensors.get(stem)) and value in self.constant:
            entry.kind = "constant"
        elif stem != name and (node := self._nodes.get(stem)):
            value = node.outputs[0]
            entry.kind = "stage"
        else:
            entry.kind = "internal" if self._is_internal(name) else "unknown"
            return
        self.values[entry], entry.operator = value, operator_of(value) or ""

    def _is_internal(self, name: str) -> bool:
        if name.endswith(names.FILTER):
            return name.removesuffix(names.FILTER) in self._nodes
        if name.endswith(" copy"):
            return name.removesuffix(" copy") in self._tensors
        return bool(names.PARSER_MADE.fullmatch(name) or names.UNNAMED.fullmatch(name))
