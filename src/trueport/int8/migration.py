"""The steps from a range file to a Q/DQ model, and their report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from trueport.errors import InputError
from trueport.int8 import profiles
from trueport.int8.audits.binding import Binding
from trueport.int8.audits.entries import Cache
from trueport.int8.audits.rules.staleness import staleness
from trueport.int8.destinations import check_outputs
from trueport.int8.findings import Concern, about, assemble, finding
from trueport.int8.graph.loading import load_model, weight_files
from trueport.int8.graph.saving import data_file, save_model
from trueport.int8.graph.shapes import Shapes
from trueport.int8.graph.walks import title
from trueport.int8.patterns import matching
from trueport.int8.qdq.layers import factors, layers_of, multiply_adds
from trueport.int8.qdq.passes import prepared
from trueport.int8.qdq.passes.insertion import InsertPairsPass
from trueport.int8.qdq.plan import Plan, Planner, Reason, key
from trueport.int8.sources import read_source
from trueport.int8.wording import counted, detailed, located
from trueport.report import Finding, Report
from trueport.report.model import Status


def migrate(path: Path, cache: Path, output: Path, exclude: Sequence[str], force: bool) -> Report:
    _, ranges = read_source(cache)
    model = load_model(path)
    check_outputs([output, data_file(output)], [path, cache, *weight_files(model)])
    binding = Binding(Cache(cache, ranges), model)
    concerns, profile = staleness(binding), profiles.of_cache(binding.cache, binding)
    del binding  # it would keep the weights that the passes replace
    if any(cause.severity == "error" for cause, _ in concerns) and not force:
        fix = "Calibrate this model again. Nothing was written; --force uses these ranges anyway."
        refusals = [(replace(cause, fix=fix), [str(cache)]) for cause, _ in concerns]
        return assemble(path, {str(cache): "failed"}, refusals)
    concerns = [(replace(cause, severity="warning"), ()) for cause, _ in concerns]

    with located(path):
        model = prepared(model)
        if not (layers := layers_of(model)):
            raise InputError("has no Conv, ConvTranspose, Gemm or MatMul to quantize")
        shapes = Shapes(model)
        plan = Planner(model, shapes, ranges.amax).plan(excluded_layers(layers, exclude))
        costs = {key(layer): multiply_adds(layer, shapes) for layer in layers}
        InsertPairsPass(plan, shapes)(model)
    concerns += left_in_float(layers, plan)
    if plan.inputs:
        concerns.append(
            (written_model(save_model(model, output), plan, costs, shapes.are_assumed), ())
        )
    statuses: dict[str, Status] = {
        title(layer): "skipped" if key(layer) in plan.floats else "passed" for layer in layers
    }
    return assemble(path, statuses, concerns, profile)


def excluded_layers(layers: Sequence[ir.Node], patterns: Sequence[str]) -> set[ir.Node]:
    """The layers that have such a name, or that multiply or give a tensor that has."""
    named: dict[str, list[ir.Node]] = {}
    for layer in layers:
        for name in (title(layer), key(layer), *(str(value.name) for value in factors(layer))):
            named.setdefault(name, []).append(layer)
    names = matching(named, patterns, "no layer, nor a tensor of one,")
    return {layer for name in names for layer in named[name]}


def left_in_float(layers: Sequence[ir.Node], plan: Plan) -> list[Concern]:
    reasons: dict[str, Reason] = {
        title(layer): plan.floats[key(layer)] for layer in layers if key(layer) in plan.floats
    }
    concerns: list[Concern] = []
    for kind in dict.fromkeys(reason.kind for reason in reasons.values()):
        details = {name: each.detail for name, each in reasons.items() if each.kind == kind}
        message = f"left {counted(len(details), 'layer')} in float: {detailed(details)}"
        concerns += about(f"float-layer/{kind}", list(details), message)
    return concerns


def written_model(
    files: Sequence[Path],
    plan: Plan,
    costs: dict[str, int | None],
    are_assumed: bool,
    kind: str = "written/model",
) -> Finding:
    quantized = [name for name in costs if name not in plan.floats]
    message = f"{len(quantized):,} of {counted(len(costs), 'layer')} in INT8"
    measures: dict[str, float] = {"layers": len(costs), "int8_layers": len(quantized)}
    # TensorRT computes a layer of constants once, when it builds the engine.
    live = {
        name: cost for name, cost in costs.items() if plan.floats.get(name) != Reason("constant")
    }
    if total := sum(filter(None, live.values())):
        share = measures["int8_share"] = sum(live[name] or 0 for name in quantized) / total
        message += f", with {share:.1%} of the multiply-adds"
        if unknown := [*live.values()].count(None):
            message += f" (not counting {counted(unknown, 'layer')} of unknown shape)"
        elif are_assumed:
            message += " (at an assumed input size)"
    size = measures["bytes"] = sum(file.stat().st_size for file in files)
    message += f"; {size / 1e6:,.1f} MB" + (f", with {files[0].name}" if len(files) > 1 else "")
    return finding(kind, files[-1], message, measures=measures)
