"""From a recipe to a Q/DQ model. Nothing here needs data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.errors import InputError, located
from trueport.int8.codes.quantize import CODES
from trueport.int8.qdq.coverage import Coverage
from trueport.int8.qdq.passes.insertion import (
    InsertSymmetricPass,
    InsertUnsignedPass,
    kernel_outputs,
)
from trueport.int8.qdq.passes.layout import KeepChannelsFirstPass
from trueport.int8.qdq.passes.tables import ShrinkTablesPass
from trueport.int8.qdq.plan import Plan, Reason
from trueport.int8.qdq.saturation import unsafe_layers
from trueport.int8.targets import FP16_TARGETS, TARGETS
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, Recipe, arrays_file, read_recipe
from trueport.int8.tuning.rewrite import Rewriter, rename_smoothed
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.files import data_file, fingerprint, load_model, save_model, weight_files
from trueport.onnx_graph.float16.conversion import Form, Narrowed, name_shifts, narrowed
from trueport.onnx_graph.float16.magnitudes import Magnitudes, of_weights
from trueport.onnx_graph.float16.plan import normalise
from trueport.onnx_graph.float16.types import FP16
from trueport.onnx_graph.runner import FusedRunner
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key, title
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.pictures import LayerProfile, Profile, TensorProfile
from trueport.report.text import counted, listed


@dataclass(frozen=True)
class Built:
    recipe: Recipe
    model: ir.Model
    coverage: Coverage
    decisions: list[Diagnostic]  # about FP16 and tables

    def save(self, path: Path) -> list[Path]:
        runs_here = TARGETS[self.recipe.target].runs_here
        return save_model(self.model, path, check=FusedRunner if runs_here else None)

    def report(self, path: Path, files: Sequence[Path], found: Sequence[Diagnostic] = ()) -> Report:
        written = self.coverage.written(TARGETS[self.recipe.target], files)
        return self.coverage.report(
            path, [*found, *self.decisions, *unsafe_layers(self.model)], [written], self._profile()
        )

    def of_recipe(self, path: Path) -> Diagnostic:
        recipe = self.recipe
        layers = [each for name, each in recipe.layers.items() if name not in self.coverage.floats]
        compensated = sum(each.rounding == "compensated" for each in layers)
        smoothings = [each.smoothing for each in recipe.tensors.values() if each.smoothing]
        message = (
            f"{counted(len(smoothings), 'tensor')} smoothed "
            f"({sum(not each.into for each in smoothings):,} by new nodes), "
            f"{counted(sum(each.bias_correction for each in layers), 'bias correction')}, and "
            f"{counted(compensated, 'layer')} with compensated rounding"
        )
        if per_token := sum(bool(each.per_token) for each in recipe.tensors.values()):
            message += f"; {counted(per_token, 'tensor')} scaled token by token"
        if recipe.tables:
            message += f"; {counted(len(recipe.tables), 'embedding table')} in INT8"
        return CODES.one("written/recipe", path, message)

    def _profile(self) -> Profile:
        layers = (
            LayerProfile(
                name=title(node),
                precision="float" if key(node) in self.coverage.floats else "int8",
                sensitivity=self.recipe.layers[key(node)].sensitivity,
                multiply_adds=self.recipe.layers[key(node)].multiply_adds,
            )
            for node in self.coverage.layers
        )
        tensors = (TensorProfile(name=n, range=t.peak) for n, t in self.recipe.tensors.items())
        return Profile(order="model", tensors=tuple(tensors), layers=tuple(layers))


def plan_of(prepared: PreparedModel, recipe: Recipe) -> tuple[Plan, Coverage]:
    peaks = {name: each.peak for name, each in recipe.tensors.items()}
    floats = {name: each for name, each in recipe.layers.items() if each.precision == "float"}
    plan, regardless = prepared.plan(peaks, floats), prepared.plan(peaks).floats
    for name, layer in floats.items():
        is_measured = layer.reason == "sensitive" and layer.sensitivity is not None
        detail = f"{layer.sensitivity:.1%} of the error" if is_measured else ""
        plan.floats[name] = regardless.get(name) or Reason(layer.reason or "excluded", detail)
    for name, reason in plan.floats.items():
        if reason.kind == "missing":
            plan.floats[name] = Reason("unmeasured", reason.detail)
    costs = {name: each.multiply_adds for name, each in recipe.layers.items()}
    rotations = sum(_rotation_cost(prepared, recipe, plan, name) for name in recipe.tensors)
    return plan, Coverage([*prepared.layers.values()], plan.floats, costs, rotations)


def _rotation_cost(prepared: PreparedModel, recipe: Recipe, plan: Plan, tensor: str) -> int:
    per_token = recipe.tensors[tensor].per_token
    reader = next((each for each in prepared.readers[tensor] if each in plan.inputs), None)
    if not per_token or per_token.rotation == 1 or not reader:
        return 0
    outputs = prepared.linear[reader].matrix().shape[1]
    return int((recipe.layers[reader].multiply_adds or 0) // outputs * per_token.rotation)


def build(prepared: PreparedModel, recipe: Recipe, arrays: Arrays) -> Built:
    (plan, coverage), rewriter = plan_of(prepared, recipe), Rewriter(prepared, recipe, arrays)
    model, nodes = rewriter.model, rewriter.nodes
    # The edits rename tensors, so each range is tied to the input that it is for.
    ranges = {
        (nodes[name], index): recipe.tensors[str(value.name)].range
        for name, indices in plan.inputs.items()
        for index in indices
        if (value := nodes[name].inputs[index]) and value.const_value is None
    }
    rewriter.rewrite(plan.inputs)
    half = _in_fp16(model, recipe, arrays) if recipe.fp16 else None
    forms = half.forms if half else {}
    by_value = {value: ends for (node, n), ends in ranges.items() if (value := node.inputs[n])}
    if prepared.target.is_symmetric:
        peaks = {
            str(value.name): max(-low, high) / 2.0 ** forms.get(value, Form()).shift
            for value, (low, high) in by_value.items()
        }
        inputs = {key(nodes[name]): indices for name, indices in plan.inputs.items()}
        shapes = Shapes(model) if recipe.fp16 else prepared.shapes
        InsertSymmetricPass(Plan(peaks, inputs), shapes)(model)
    else:
        layers = {nodes[name] for name in plan.inputs}
        written = {
            value: recipe.tensors[str(like.name)].range
            for value, like in kernel_outputs(layers, model.graph, prepared.target).items()
            if like.name in recipe.tensors
        }
        InsertUnsignedPass(layers, written, written | by_value, recipe.safe_weights)(model)
        ShrinkTablesPass(recipe.tables)(model)
        KeepChannelsFirstPass()(model)
    RemoveUnusedNodesPass()(model)
    rename_smoothed(model, prepared, recipe, plan.inputs)
    name_shifts(model, forms)
    tables = [str(each.name) for each in prepared.tables if each.name in model.graph.initializers]
    told = CODES.listing("float-table", tables, f"left {counted(len(tables), 'table')} in float:")
    return Built(recipe, model, coverage, [*told, *(half.diagnostics if half else ())])


def _in_fp16(model: ir.Model, recipe: Recipe, arrays: Arrays) -> Narrowed:
    """A recipe without magnitudes names every tensor that does not fit."""
    normalise(model)
    measured = {
        n: Magnitudes(*a.tolist()) for (kind, n), a in arrays.items() if kind == "magnitudes"
    }
    kept = dict.fromkeys(recipe.fp32_tensors, "excluded")
    return narrowed(model, measured | of_weights(model), FP16, kept)


def replay(path: Path, source: Path, output: Path) -> Report:
    """From a saved recipe to its model."""
    recipe, arrays = read_recipe(source)
    model = load_model(path)
    inputs = [path, source, arrays_file(source), *weight_files(model)]
    check_outputs([output, data_file(output)], inputs)
    if recipe.model != fingerprint(path, model):
        raise InputError(f"{source}: is for another model than {path}: quantize with --data again")
    prepared = PreparedModel(model, path, TARGETS[recipe.target], recipe.fp16, recipe.safe_weights)
    del model
    with located(source):
        _check(recipe, arrays, prepared)
        built = build(prepared, recipe, arrays)
        built.coverage.require_int8(recipe.fp16)
    return built.report(path, built.save(output))


def _check(recipe: Recipe, arrays: Arrays, prepared: PreparedModel) -> None:
    """What an edit can break."""
    for problem, names in {
        "layers: the model has no": recipe.layers.keys() - prepared.layers.keys(),
        "layers: there is no entry for": prepared.layers.keys() - recipe.layers.keys(),
        f"tensors: {recipe.target} quantizes no": recipe.tensors.keys() - prepared.readers.keys(),
        f"tables: {recipe.target} shrinks no": {*recipe.tables}
        - {str(v.name) for v in prepared.tables},
    }.items():
        if names:
            raise InputError(f"{problem} {listed(sorted(names))}")
    for name, layer in recipe.layers.items():
        if layer.rounding == "compensated" and ("nudges", name) not in arrays:
            raise InputError(f"layers: {name}: no compensated rounding was saved for it")
        if layer.bias_correction and ("correction", name) not in arrays:
            raise InputError(f"layers: {name}: no bias correction was saved for it")
    if recipe.fp16 and not prepared.target.takes_fp16:
        raise InputError(f"fp16 is for the target {FP16_TARGETS}")
    for name, tensor in recipe.tensors.items():
        if prepared.target.is_symmetric and tensor.range[0] != -tensor.range[1]:
            raise InputError(f"tensors: {name}: {prepared.target.title} needs a symmetric range")
