"""The embedding table that an input's ids index."""

import onnx_ir as ir

from trueport.onnx_graph.operators import SHAPE_OPS

_KEEPING = {*SHAPE_OPS, "Cast", "Expand"}


def table_rows(ids: ir.Value) -> int | None:
    """The rows of the smallest table in which all of these values are looked up, if any."""
    sizes = []
    for node, index in ids.uses():
        if node.graph is not ids.graph or node.domain:  # a branch may never run
            continue
        if node.op_type in _KEEPING and index == 0:
            sizes.append(table_rows(node.outputs[0]))
        elif node.op_type == "Gather" and index == 1 and not node.attributes.get_int("axis"):
            table = node.inputs[0]
            if table and table.const_value is not None:
                sizes += table.const_value.shape.numpy()[:1]
    return min(filter(None, sizes), default=None)
