"""What to quantize, and with which ranges. A plan is plain data, keyed by tensor names."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from trueport.int8.qdq.patterns import attention_length, holds_probabilities, residual
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW, CLIPPED_SOFTMAX, STEPS
from trueport.int8.targets.base import Target
from trueport.onnx_graph.arguments import matching
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.operators import ACTIVATIONS
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key, modules_around, readers, source, title

_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)


class Reason(NamedTuple):
    """Why a layer stays in float."""

    kind: str
    detail: str = ""


@dataclass
class Plan:
    """A node goes by the name of its first output, since nodes need not have names."""

    ranges: Mapping[str, float]  # of activations; constants are scaled by their own values
    inputs: dict[str, tuple[int, ...]] = field(default_factory=dict)  # that get a Q/DQ pair
    floats: dict[str, Reason] = field(default_factory=dict)  # the layers that get none


def excluded_layers(nodes: Sequence[ir.Node], patterns: Sequence[str]) -> set[ir.Node]:
    """The layers or lookups that have such a name, or whose module, factor or result has."""
    named: dict[str, list[ir.Node]] = {}
    for layer in nodes:
        tensors = (str(value.name) for value in factors(layer))
        for name in (title(layer), key(layer), *tensors, *modules_around(layer)):
            named.setdefault(name, []).append(layer)
    names = matching(named, patterns, "no layer, nor a tensor or module of one,")
    return {layer for name in names for layer in named[name]}


class Planner:
    """Places pairs where the target fuses them, and nowhere else.

    - Both factors of each Conv, ConvTranspose, Gemm and MatMul get one, or neither does.
    - So may the skip input of a convolutional block's Add, but not of a transformer's.
    - So may a pool between two INT8 layers.
    - A pair serves only those inputs, so logits, residual streams and outputs stay in float.
    """

    def __init__(
        self, model: ir.Model, shapes: Shapes, ranges: Mapping[str, float], target: Target
    ) -> None:
        self._model, self._shapes, self._ranges, self._target = model, shapes, ranges, target
        self._constant = constant_values(model)

    def plan(self, excluded: Collection[ir.Node] = ()) -> Plan:
        plan = Plan(self._ranges)
        for layer in layers_of(self._model):
            if reason := Reason("excluded") if layer in excluded else self._objection(layer):
                plan.floats[key(layer)] = reason
            else:
                plan.inputs[key(layer)] = (0, 1)
        for node in self._model.graph:
            index = self._skip(node, plan) if node.op_type == "Add" else self._pooled(node, plan)
            if index is not None and node not in excluded and not self._flaw(node.inputs[index]):
                plan.inputs[key(node)] = (index,)
        return plan

    def _objection(self, layer: ir.Node) -> Reason | None:
        pair = factors(layer)
        if layer.graph is not self._model.graph:
            return Reason("inner")
        if self._constant.issuperset(pair):
            return Reason("constant")
        if (dtype := dtype_of(layer, self._shapes)) not in _TYPES:
            return Reason("type", dtype.name.lower())
        length = attention_length(layer, self._shapes, self._constant) or 0
        if length > self._target.longest_attention:
            return Reason("long-attention", f"{length:,} keys")
        lacking = None if layer.op_type in self._target.layers else Reason("no-kernel")
        return self._flaw(pair[0], dtype) or self._flaw(pair[1], dtype) or lacking

    def _flaw(self, value: ir.Value | None, dtype: ir.DataType | None = None) -> Reason | None:
        assert value
        if value.const_value is not None:
            content = stored(value)
            is_sound = content.size and np.isfinite([content.min(), content.max()]).all()
            return None if is_sound else Reason("unusable", f"{value.name} is empty or not finite")
        amax, dtype = self._ranges.get(str(value.name)), dtype or self._shapes.dtype(value)
        if amax is None:
            return Reason("missing", str(value.name))
        limits = np.finfo(np.float16 if dtype == ir.DataType.FLOAT16 else np.float32)
        lowest = max(ABSURD_BELOW, float(limits.smallest_subnormal) * STEPS)
        if not math.isfinite(amax) or not lowest <= amax <= min(ABSURD_ABOVE, float(limits.max)):
            return Reason("unusable", f"{value.name} has range {amax:.3g}")
        if amax < CLIPPED_SOFTMAX and holds_probabilities(value):
            return Reason("softmax", f"range {amax:.2g}")
        return None

    def _skip(self, add: ir.Node, plan: Plan) -> int | None:
        found = self._target.quantizes_skips and residual(add, self._constant, self._target)
        return found[1] if found and key(found[0]) in plan.inputs else None

    def _pooled(self, node: ir.Node, plan: Plan) -> int | None:
        if node.op_type not in self._target.pools or not node.inputs[0]:
            return None
        before = source(node.inputs[0], ACTIVATIONS).producer()
        after = [reader for reader, _ in readers(node.outputs[0])]
        is_between = before and after and all(key(each) in plan.inputs for each in [before, *after])
        return 0 if is_between else None


def dtype_of(node: ir.Node, shapes: Shapes) -> ir.DataType:
    """Of a node whose inputs and output have one type. After a plugin, inference knows none."""
    known = (shapes.dtype(value) for value in (*node.inputs, *node.outputs) if value)
    assert node.graph
    return next(filter(None, known), None) or _usual_float(node.graph)


def _usual_float(graph: ir.Graph) -> ir.DataType:
    types = [value.dtype for value in graph.initializers.values()]
    return max(_TYPES, key=types.count)
