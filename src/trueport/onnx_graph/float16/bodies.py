"""Seeing the tensors inside an If, a Loop or a Scan, which no runtime shows.

Each is boiled down to a digest of a fixed size, which travels out as one more output: its
extremes, and some evenly spaced values. A digest of digests is again one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.float16.types import SINGLE, is_single
from trueport.onnx_graph.traversal import bodies

_SPACED, _EXTREMES = 125, 3


def expose_bodies(model: ir.Model) -> dict[str, str]:
    """For each new tensor of the main graph, the inner FP32 tensor that it stands for."""
    exposer = _Exposer(Namer(model))
    found = (pair for node in list(model.graph) for pair in exposer.lifted(node))
    return {str(value.name): name for name, value in found}


class _Exposer:
    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._constants: dict[str, ir.Value] = {}

    def lifted(self, node: ir.Node) -> Iterator[tuple[str, ir.Value]]:
        """New outputs of the node, each with the name of its inner tensor."""
        if node.op_type not in ("If", "Loop", "Scan") or node.domain:
            return
        for body in bodies(node):
            made = (value for inner in body for value in inner.outputs)
            own = [(str(v.name), v) for v in (*body.inputs, *made) if v.name and is_single(v)]
            own += [pair for inner in list(body) for pair in self.lifted(inner)]
            for name, value in own:
                for each in bodies(node):
                    result = self._digest(value, body) if each is body else self._blank(each)
                    result.dtype = SINGLE
                    each.outputs.append(result)
                yield name, self._new_output(node)

    def _new_output(self, node: ir.Node) -> ir.Value:
        node.resize_outputs(len(node.outputs) + 1)
        node.outputs[-1].name = self._namer.fresh(f"{node.outputs[-2].name}+")
        for name in ("scan_output_axes", "scan_output_directions"):
            if given := node.attributes.get_ints(name):
                node.attributes[name] = ir.AttrInt64s(name, [*given, 0])
        return node.outputs[-1]

    def _digest(self, value: ir.Value, graph: ir.Graph) -> ir.Value:
        def op(kind: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
            return self._append(graph, ir.node(kind, inputs, attributes))

        zero = self._constant("zero", np.zeros(1, np.float32))
        flat = op("Reshape", value, self._constant("flat", np.array([-1], np.int64)))
        flat = op("Concat", flat, zero, axis=0)
        sizes = op("Abs", flat)
        is_finite = op("Less", sizes, self._constant("infinity", np.full(1, np.inf, np.float32)))
        peak = op("ReduceMax", op("Where", is_finite, sizes, zero))
        least = op("ReduceMin", op("Where", op("Greater", sizes, zero), sizes, peak))
        infinite = op("ReduceSum", op("Where", is_finite, zero, flat))
        steps = self._constant("steps", np.arange(_SPACED, dtype=np.int64))
        count = self._constant("count", np.array(_SPACED, np.int64))
        spaced = op("Gather", flat, op("Div", op("Mul", steps, op("Size", flat)), count))
        return op("Concat", peak, least, infinite, spaced, axis=0)

    def _blank(self, graph: ir.Graph) -> ir.Value:
        zeros = self._constant("blank", np.zeros(_SPACED + _EXTREMES, np.float32))
        return self._append(graph, ir.node("Identity", [zeros]))

    def _append(self, graph: ir.Graph, node: ir.Node) -> ir.Value:
        node.name = node.outputs[0].name = self._namer.fresh("digest")
        graph.append(node)
        return node.outputs[0]

    def _constant(self, name: str, content: Any) -> ir.Value:
        if name not in self._constants:
            self._constants[name] = self._namer.initializer(f"digest_{name}", content)
        return self._constants[name]
