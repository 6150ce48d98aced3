"""From a recipe to a Q/DQ model. Nothing here needs data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.int8.qdq.coverage import Coverage
from trueport.int8.qdq.passes import unsigned
from trueport.int8.qdq.passes.symmetric import InsertSymmetricPass
from trueport.int8.qdq.plan import Plan, Reason
from trueport.int8.ranges import FP16_MAX
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, Recipe
from trueport.int8.tuning.rewrite import Rewriter, rename_smoothed
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.float16 import Float16Pass
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key

_HEADROOM = 4  # for data that calibration did not see
_FP16_LEAST = float(np.finfo(np.float16).smallest_normal)


@dataclass(frozen=True)
class Built:
    model: ir.Model
    coverage: Coverage
    fp32_tensors: list[str]  # the tensors that FP16 cannot hold


def plan_of(prepared: PreparedModel, recipe: Recipe) -> Plan:
    peaks = {name: max(-each.range[0], each.range[1]) for name, each in recipe.tensors.items()}
    floats = [name for name, each in recipe.layers.items() if each.precision == "float"]
    plan, regardless = prepared.plan(peaks, floats), prepared.plan(peaks).floats
    for name in floats:
        plan.floats[name] = regardless.get(name) or Reason(recipe.layers[name].reason or "excluded")
    for name, reason in plan.floats.items():
        if reason.kind == "missing":
            plan.floats[name] = Reason("unmeasured", reason.detail)
    return plan


def coverage_of(prepared: PreparedModel, recipe: Recipe, floats: Mapping[str, Reason]) -> Coverage:
    reasons = dict(floats)
    for name, reason in floats.items():
        if reason.kind == "sensitive" and (share := recipe.layers[name].sensitivity) is not None:
            reasons[name] = Reason(reason.kind, f"{share:.1%} of the error")
    costs = {name: each.multiply_adds for name, each in recipe.layers.items()}
    return Coverage([*prepared.layers.values()], reasons, costs)


def build(prepared: PreparedModel, recipe: Recipe, arrays: Arrays) -> Built:
    plan, rewriter = plan_of(prepared, recipe), Rewriter(prepared, recipe, arrays)
    model, nodes = rewriter.model, rewriter.nodes
    # The edits rename tensors, so each range is tied to the input that it is for.
    ranges = {
        (nodes[name], index): recipe.tensors[str(value.name)].range
        for name, indices in plan.inputs.items()
        for index in indices
        if (value := nodes[name].inputs[index]) and value.const_value is None
    }
    rewriter.rewrite(plan.inputs)
    fp32_tensors = _to_float16(model, set(recipe.fp32_tensors)) if recipe.fp16 else []
    by_value = {value: ends for (node, n), ends in ranges.items() if (value := node.inputs[n])}
    if prepared.target.is_symmetric:
        peaks = {str(value.name): max(-low, high) for value, (low, high) in by_value.items()}
        inputs = {key(nodes[name]): indices for name, indices in plan.inputs.items()}
        shapes = Shapes(model) if recipe.fp16 else prepared.shapes
        InsertSymmetricPass(Plan(peaks, inputs), shapes)(model)
    else:
        layers = {nodes[name] for name in plan.inputs}
        written = {
            value: recipe.tensors[str(like.name)].range
            for value, like in unsigned.results(layers, model.graph, prepared.target).items()
            if like.name in recipe.tensors
        }
        unsigned.InsertUnsignedPass(layers, written, written | by_value)(model)
    RemoveUnusedNodesPass()(model)
    rename_smoothed(model, prepared, recipe, plan.inputs)
    return Built(model, coverage_of(prepared, recipe, plan.floats), fp32_tensors)


def fits_fp16(peak: float, headroom: float = _HEADROOM) -> bool:
    """Whether a tensor is neither too large, nor so small throughout that little would be left."""
    return not peak or _FP16_LEAST <= peak <= FP16_MAX / headroom


def finite_peak(tensor: np.ndarray) -> float:
    peak = max(tensor.max(initial=0), -tensor.min(initial=0))
    return float(peak) if np.isfinite(peak) else finite_peak(tensor[np.isfinite(tensor)])


def _to_float16(model: ir.Model, unfit: set[str]) -> list[str]:
    shapes, graph = Shapes(model), model.graph
    for name, value in graph.initializers.items():
        if value.dtype == ir.DataType.FLOAT and not fits_fp16(finite_peak(stored(value)), 1):
            unfit.add(name)
    values = ir.convenience.create_value_mapping(graph)
    kept = {
        node
        for node in graph
        for value in filter(None, (*node.inputs, *node.outputs))
        if value.name in unfit or (value.name and shapes.dtype(value) is None)
    }
    floats = {value for value in values.values() if shapes.dtype(value) == ir.DataType.FLOAT}
    Float16Pass(floats, kept)(model)
    RemoveUnusedNodesPass()(model)
    return [name for name in values if name in unfit]
