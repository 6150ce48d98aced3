"""The steps from a range file to a Q/DQ model, and their report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trueport.int8 import profiles
from trueport.int8.audits.cache import Cache
from trueport.int8.audits.resolved import ResolvedCache
from trueport.int8.audits.rules.staleness import staleness
from trueport.int8.qdq.coverage import Coverage
from trueport.int8.qdq.passes import prepare
from trueport.int8.qdq.passes.symmetric import InsertSymmetricPass
from trueport.int8.qdq.plan import Planner, excluded_layers
from trueport.int8.sources import read_source
from trueport.int8.targets import DEFAULT_TARGET
from trueport.onnx_graph.arguments import check_outputs
from trueport.onnx_graph.diagnostics import Diagnostic, build_report
from trueport.onnx_graph.files import data_file, load_model, save_model, weight_files
from trueport.onnx_graph.layers import layers_of, multiply_adds
from trueport.onnx_graph.messages import located
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key
from trueport.report import Report


def migrate(path: Path, cache: Path, output: Path, exclude: Sequence[str], force: bool) -> Report:
    _, ranges = read_source(cache)
    model = load_model(path)
    check_outputs([output, data_file(output)], [path, cache, *weight_files(model)])
    resolved = ResolvedCache(Cache(cache, ranges), model)
    diagnostics, profile = staleness(resolved), profiles.of_cache(resolved.cache, resolved)
    del resolved  # it would keep the weights that the passes replace
    if any(cause.severity == "error" for cause, _ in diagnostics) and not force:
        fix = "Calibrate this model again. Nothing was written; --force uses these ranges anyway."
        refusals = [Diagnostic(replace(cause, fix=fix), [str(cache)]) for cause, _ in diagnostics]
        return build_report(path, {str(cache): "failed"}, refusals)
    diagnostics = [Diagnostic(replace(cause, severity="warning")) for cause, _ in diagnostics]

    with located(path):
        model = prepare(model)
        layers = layers_of(model)
        shapes = Shapes(model)
        plan = Planner(model, shapes, ranges.amax, DEFAULT_TARGET).plan(
            excluded_layers(layers, exclude)
        )
        costs = {key(layer): multiply_adds(layer, shapes) for layer in layers}
        InsertSymmetricPass(plan, shapes)(model)
    coverage, written = Coverage(layers, plan.floats, costs), None
    if plan.inputs:
        written = coverage.written(DEFAULT_TARGET, save_model(model, output), shapes.are_assumed)
    return coverage.report(path, diagnostics, written, profile)
