"""Storing embedding tables in INT8."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.qdq.passes.insertion import weight_scale
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.editing import Namer, follow

_FEWEST_NUMBERS, _SHORTEST_ROW = 2**16, 16


@dataclass
class ShrinkTablesPass(ir.passes.InPlacePass):
    """Each row has its own scale, and only the rows that are looked up are widened."""

    names: Collection[str]

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer, modified = Namer(model), False
        for table, nodes in lookups(model).items():
            # A tied head that is still in float would keep the table, beside its copy.
            if table.name in self.names and set(nodes).issuperset(table.consumers()):
                codes, scales = row_codes(stored(table))
                narrow = namer.initializer(f"{table.name}_quantized", codes)
                steps = namer.initializer(f"{table.name}_scale", scales)
                for node in nodes:
                    _look_up(node, narrow, steps, namer)
                modified = True
        return ir.passes.PassResult(model, modified=modified)


def lookups(model: ir.Model) -> dict[ir.Value, list[ir.Node]]:
    """The tables that are worth shrinking, each with the nodes that take rows from it."""
    constant, found = constant_values(model), dict[ir.Value, list[ir.Node]]()
    for node in model.graph:
        is_lookup = node.op_type == "Gather" and not node.attributes.get_int("axis", 0)
        table = node.inputs[0] if is_lookup and node.outputs[0] not in constant else None
        if table and (tensor := table.const_value) and tensor.dtype == ir.DataType.FLOAT:
            shape = tensor.shape.numpy()
            if len(shape) == 2 and shape[1] >= _SHORTEST_ROW and tensor.size >= _FEWEST_NUMBERS:
                found.setdefault(table, []).append(node)
    return found


def row_codes(rows: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = weight_scale(rows, 0)[:, None]
    return np.rint(rows / scales).astype(np.int8), scales


def _look_up(node: ir.Node, codes: ir.Value, scales: ir.Value, namer: Namer) -> None:
    rows, name = node.outputs[0], node.outputs[0].name
    steps = namer.before(node, ir.node("Gather", [scales, node.inputs[1]]), f"{name}_scale")
    scaled = follow(node, "Mul", steps, namer.fresh(f"{name}_quantized"))
    node.replace_input_with(0, codes)
    rows.type = ir.TensorType(ir.DataType.INT8)
    widened = ir.node("Cast", [rows], {"to": int(ir.DataType.FLOAT)})
    scaled.replace_input_with(0, namer.before(scaled, widened, f"{name}_widened"))
