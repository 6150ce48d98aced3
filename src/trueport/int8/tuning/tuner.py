"""The steps from data to a recipe and its model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from threadpoolctl import threadpool_limits

from trueport.errors import InputError
from trueport.int8.qdq.plan import excluded_layers
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.int8.targets import TARGETS
from trueport.int8.tuning import reporting
from trueport.int8.tuning.build import Built, build, coverage_of, finite_peak, fits_fp16, plan_of
from trueport.int8.tuning.optimization.folding import Tracer
from trueport.int8.tuning.optimization.optimizer import Optimizer
from trueport.int8.tuning.options import EFFORTS, Options
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import FORMAT, Layer, Recipe, Tensor, recipe_files, write_recipe
from trueport.int8.tuning.rewrite import Rewriter
from trueport.int8.tuning.search import Search, Trial
from trueport.int8.tuning.sensitivity.observer import (
    Observations,
    Observer,
    Outputs,
    arrays_of,
    outputs_of,
)
from trueport.int8.tuning.workers import Workers
from trueport.onnx_graph.arguments import check_outputs
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.fidelity.metrics import find_metric, load_metric
from trueport.onnx_graph.files import (
    data_file,
    fingerprint,
    load_model,
    model_inputs,
    save_model,
    weight_files,
)
from trueport.onnx_graph.layers import multiply_adds
from trueport.onnx_graph.messages import located
from trueport.onnx_graph.parallel import default_jobs, release_memory
from trueport.onnx_graph.runner import FusedRunner, Runner
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key
from trueport.report import Report

_USUAL_SHARE = 0.9  # of the multiply-adds that can be INT8


def tune(path: Path, data: Any, output: Path, options: Options) -> Report:
    metric = load_metric(options.metric) if isinstance(options.metric, str) else options.metric
    model, effort = load_model(path), EFFORTS[options.effort]
    limit = options.limit or effort.samples
    dataset = Dataset(
        data, model_inputs(model), preprocess=options.preprocess, batch=_batch(model), limit=limit
    )
    files = recipe_files(output)
    check_outputs([output, data_file(output), *files], [path, *weight_files(model), *dataset.files])
    digest = fingerprint(path, model)
    prepared = PreparedModel(model, path, TARGETS[options.target], options.fp16)
    del model
    excluded = {key(each) for each in excluded_layers([*prepared.layers.values()], options.exclude)}
    # Each task has one thread, which is faster and gives the same bits on any number of cores.
    with threadpool_limits(1), np.errstate(all="ignore"):
        tuner = Tuner(
            prepared, list(dataset), options, "cosine" if options.min_cosine is not None else metric
        )
        recipe = tuner.draft(digest, excluded)
        with located(path):
            recipe, built, result = tuner.search(recipe)
    release_memory()
    written = save_model(built.model, output)
    write_recipe(recipe, tuner.arrays, files[0])
    diagnostics = [
        *reporting.of_tuning(result, recipe, built, options, files[0]),
        *dataset.diagnostics(),
    ]
    return reporting.report(path, recipe, built, written, diagnostics)


class Tuner:
    def __init__(
        self, prepared: PreparedModel, batches: list[Batch], options: Options, metric: Any
    ) -> None:
        self._prepared, self._options, self._effort = prepared, options, EFFORTS[options.effort]
        self._fitted, self._held = _split(batches, self._effort.held_aside)
        self._workers = Workers(options.progress)
        self._workers.total = (
            len(batches) + len(prepared.readers) + len(self._held) * self._effort.trials
        )
        self._observer = Observer(prepared, self._effort)
        release_memory()
        first = self._observer.outputs(self._held[0])
        if not first:
            raise InputError("no output of the model is a tensor, so fidelity cannot be measured")
        self._metric = find_metric(metric, first, len(self._held[0].samples))
        # A run that is probed holds about this many times what a plain one does.
        self._workers.jobs = options.jobs or default_jobs(32 * self._observer.runner.peak_bytes)
        tasks = (partial(self._observer.outputs, batch) for batch in self._held[1:])
        self._expected = [first, *self._workers.run(tasks)]
        self._metric.judge([first], [first])  # a faulty metric fails now, not after the work

    def draft(self, digest: str, excluded: set[str]) -> Recipe:
        """The recipe with every layer in INT8 that can be."""
        prepared, observed = self._prepared, Observations()
        for found in self._workers.run(self._observer.tasks(self._fitted, self._metric.probe)):
            observed.add(found)
        backward = self._observer.backward
        del self._observer, found
        release_memory()
        shapes = _SeenShapes(observed.example, prepared.shapes)
        optimizer = Optimizer(
            prepared, observed, Tracer(prepared, observed.example, backward), self._effort
        )
        usable = [
            n for n in prepared.readers if np.abs(observed.ends.get(n, np.nan)).max() < ABSURD_ABOVE
        ]
        optimizer.choose(usable, self._workers.run)
        self.arrays, self._loss, self._unsupported = (
            optimizer.arrays,
            optimizer.loss,
            backward.unsupported,
        )
        whole = sum(optimizer.loss.values()) or 1.0
        layers = {
            name: Layer(
                precision="float"
                if name in excluded or name not in prepared.candidates
                else "int8",
                reason="excluded" if name in excluded else None,
                rounding="compensated" if ("nudges", name) in self.arrays else "nearest",
                bias_correction=("correction", name) in self.arrays,
                sensitivity=float(f"{optimizer.loss[name] / whole:.3g}")
                if name in optimizer.loss
                else None,
                multiply_adds=multiply_adds(layer, shapes),
            )
            for name, layer in prepared.layers.items()
        }
        tensors = {
            name: Tensor(
                range=(_short(optimizer.grids[name].low), _short(optimizer.grids[name].high)),
                smoothing=optimizer.smoothings.get(name),
            )
            for name in usable
        }
        fields = {"model": digest, "target": prepared.target.name, "fp16": self._options.fp16}
        recipe = Recipe.model_validate(
            {"format": FORMAT, **fields, "layers": layers, "tensors": tensors}
        )
        if recipe.fp16:
            recipe.fp32_tensors = self._unfit_for_fp16(recipe)
        return recipe

    def search(self, draft: Recipe) -> tuple[Recipe, Built, reporting.SearchResult]:
        prepared, options, measure = self._prepared, self._options, self._metric
        widest = coverage_of(prepared, draft, plan_of(prepared, draft).floats)
        cost = {name: each or 0 for name, each in widest.costs.items() if name not in widest.floats}
        if not cost:
            raise InputError(f"no layer can be quantized: {widest.reasons()}")
        if options.min_int8_share is not None:
            budget = sum(cost.values()) - options.min_int8_share * widest.total
        else:
            budget = sum(cost.values()) * (1 - _USUAL_SHARE if options.goal is None else 1)
        last: list[tuple[list[str], Built]] = []
        outputs: dict[tuple[str, ...], list[Outputs]] = {}

        def judge(floats: list[str]) -> Trial:
            last.clear()
            release_memory()
            last.append((floats, built := build(prepared, draft.with_floats(floats), self.arrays)))
            actual = outputs[*floats] = self._outputs(built.model)
            return Trial(floats, measure.judge(self._expected, actual))

        goal = measure.goal if options.goal is None else options.goal
        search = Search({name: self._loss.get(name, 0.0) for name in cost}, cost, budget)
        best, *others = search.run(judge, goal, measure.power, self._effort.trials)
        recipe = draft.with_floats(best.floats)
        if last[0][0] != best.floats:
            last.clear()
            last.append((best.floats, build(prepared, recipe, self.arrays)))
        result = reporting.SearchResult(
            measure.name,
            goal,
            best,
            1 + len(others),
            sum(len(batch.samples) for batch in self._fitted),
            sum(len(batch.samples) for batch in self._held),
            reporting.scores_of(self._held, self._expected, outputs[*best.floats]),
            sorted(self._unsupported),
        )
        return recipe, last[0][1], result

    def _outputs(self, model: ir.Model) -> list[Outputs]:
        names = list(self._expected[0])
        is_fused = self._prepared.target.runs_here
        runner = FusedRunner(model) if is_fused else Runner(model.clone(), names, "cpu")
        return [*self._workers.run(partial(outputs_of, runner, each, names) for each in self._held)]

    def _unfit_for_fp16(self, recipe: Recipe) -> list[str]:
        """Measured on the smoothed model, whose tensors are not those of the original."""
        rewriter = Rewriter(self._prepared, recipe, self.arrays)
        rewriter.rewrite(plan_of(self._prepared, recipe).inputs, rounds=False)
        names = ir.convenience.create_value_mapping(rewriter.model.graph).keys()
        runner = Runner(rewriter.model, names, "cpu")

        def peaks(batch: Batch) -> dict[str, float]:
            tensors = arrays_of(runner, batch)
            return {name: finite_peak(each) for name, each in tensors if each.dtype == np.float32}

        found = [*self._workers.run(partial(peaks, each) for each in (*self._fitted, *self._held))]
        return [name for name in found[0] if not fits_fp16(max(each[name] for each in found))]


class _SeenShapes(Shapes):
    """As they were in a run, and inferred for a tensor that it did not show."""

    def __init__(self, example: Mapping[str, Any], inferred: Shapes) -> None:
        self._example, self._inferred = example, inferred

    def shape(self, value: ir.Value | None) -> tuple[int, ...] | None:
        seen = self._example.get(str(value.name)) if value else None
        return self._inferred.shape(value) if seen is None else seen.shape


def _batch(model: ir.Model) -> int | None:
    return None if any(each.fixed_batch for each in model_inputs(model)) else 1


def _split(batches: Sequence[Batch], most: int) -> tuple[list[Batch], list[Batch]]:
    """A quarter is held aside, evenly spaced, since data is often sorted by class."""
    if len(batches) < 2:
        raise InputError("--data: needs at least two batches, one to calibrate and one to judge")
    count = max(1, min(most, len(batches) // 4))
    held = {(2 * number + 1) * len(batches) // (2 * count) for number in range(count)}
    fitted = [batch for place, batch in enumerate(batches) if place not in held]
    return fitted, [batches[place] for place in sorted(held)]


def _short(number: float) -> float:
    """The shortest decimal that names the same float32."""
    return float(str(np.float32(number)))
