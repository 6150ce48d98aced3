"""The tensors that no input affects, and their values."""

import copy
import warnings
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.operators import RANDOM
from trueport.onnx_graph.traversal import operands


def constant_values(model: ir.Model) -> set[ir.Value]:
    known = {value for graph in model.graphs() for value in graph.initializers.values()}
    for node in model.graph.all_nodes():
        if not node.op_type.startswith(RANDOM) and known.issuperset(operands(node)):
            known.update(node.outputs)
    return known


def stored(value: ir.Value) -> NDArray[Any]:
    """The content of an initializer."""
    assert value.const_value is not None
    try:
        # The copy of an external weight maps its file, and unmaps it when it is dropped.
        return copy.copy(value.const_value).numpy()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the weight {value.name!r}: {describe(error)}") from None


def scalar(value: ir.Value | None) -> float | None:
    """The content of an initializer that holds one number."""
    if value is None or value.const_value is None or value.const_value.size != 1:
        return None
    return float(stored(value).item())


def evaluate(value: ir.Value, model: ir.Model) -> NDArray[Any] | None:
    """The content of a constant tensor, or None if it cannot be computed."""
    if value.const_value is not None:
        return stored(value)
    from onnx.reference import ReferenceEvaluator

    nodes, leaves = _ancestry(value, model)
    view = ir.GraphView(leaves, [value], nodes=nodes, opset_imports=model.opset_imports, name="c")
    graph = ir.serde.serialize_graph(view)  # type: ignore[arg-type]
    feeds = {str(leaf.name): stored(leaf) for leaf in leaves}
    try:
        evaluator = ReferenceEvaluator(graph, opsets=dict(model.opset_imports))
        with np.errstate(all="ignore"):
            (result,) = evaluator.run(None, feeds)
    except NotImplementedError:  # a plugin, or an operator that the evaluator lacks
        return None
    except Exception as error:  # each of its operators raises what it likes
        warnings.warn(f"cannot compute the constant {value.name}: {describe(error)}", stacklevel=2)
        return None
    return np.asarray(result)


def _ancestry(value: ir.Value, model: ir.Model) -> tuple[list[ir.Node], list[ir.Value]]:
    needed, nodes = {value: None}, []
    for node in reversed(list(model.graph.all_nodes())):
        if any(output in needed for output in node.outputs):
            nodes.append(node)
            needed |= dict.fromkeys(operands(node))
    return nodes[::-1], [each for each in needed if each.is_initializer()]
