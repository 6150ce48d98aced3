"""Tensors whose statistics follow exactly from those of their input, so that nobody counts them.

A ReLU, and a product with a half or an eighth, are a third of what a ResNet computes and a
seventh of a transformer's.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from trueport.int8.statistics.summary import TensorStatistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.constants import stored

_MOST_HALVINGS = 16


class Derivation(NamedTuple):
    source: str
    halvings: int | None  # None for a ReLU

    def apply(self, known: TensorStatistics) -> TensorStatistics:
        result, histogram = TensorStatistics(non_finite=dict(known.non_finite)), known.logarithmic
        if self.halvings is None:
            result.logarithmic = histogram and histogram.rectified()
            ends = max(known.lowest, 0.0), max(known.highest, 0.0)
        else:
            result.logarithmic = histogram and histogram.halved(self.halvings)
            ends = known.lowest / 2**self.halvings, known.highest / 2**self.halvings
        if not known.is_empty:
            result.lowest, result.highest = ends
        return result


def find_derivations(table: TensorTable) -> dict[str, Derivation]:
    """In running order. A ReLU's source is always counted, since that needs its signs."""
    found: dict[str, Derivation] = {}
    for node in table.model.graph:
        name = str(node.outputs[0].name) if node.outputs else ""
        if name in table.constant or node.domain or name not in table.tensors:
            continue
        for value, halvings in _candidates(node):
            source = table.tensors.get(str(value.name))
            if not source or source.is_constant or node.outputs[0].is_graph_output():
                continue
            if halvings is not None or source.measured not in found:
                found[name] = Derivation(source.measured, halvings)
    return found


def _candidates(node: ir.Node) -> Iterator[tuple[ir.Value, int | None]]:
    inputs = [*filter(None, node.inputs)]
    if node.op_type == "Relu":
        yield from ((value, None) for value in inputs)
    elif node.op_type in ("Mul", "Div") and len(inputs) == 2:
        for value, other in [inputs, inputs[::-1]][: 2 if node.op_type == "Mul" else 1]:
            constant = other.const_value
            if constant and constant.size == 1 and constant.dtype == ir.DataType.FLOAT:
                mantissa, exponent = math.frexp(stored(other).item())
                halvings = 1 - exponent if node.op_type == "Mul" else exponent - 1
                if mantissa == 0.5 and 0 <= halvings <= _MOST_HALVINGS:
                    yield value, halvings
