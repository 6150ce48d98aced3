"""The steps from data to a recipe, its model and their report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir
from threadpoolctl import threadpool_limits

from trueport.errors import InputError, located
from trueport.int8.codes.quantize import CODES
from trueport.int8.qdq.plan import excluded_layers
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.int8.targets import TARGETS
from trueport.int8.tuning.build import Built, build, plan_of
from trueport.int8.tuning.observer import Observations, Observer
from trueport.int8.tuning.optimization.optimizer import Optimizer
from trueport.int8.tuning.options import EFFORTS, Options
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import FORMAT, Layer, Recipe, Tensor, recipe_files, write_recipe
from trueport.int8.tuning.rewrite import Rewriter
from trueport.int8.tuning.search import Search, Trial
from trueport.onnx_graph.arguments import Data
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity import findings, scores
from trueport.onnx_graph.fidelity.detection import Outputs
from trueport.onnx_graph.fidelity.metrics import find_metric, load_metric
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.files import (
    data_file,
    fingerprint,
    load_model,
    model_inputs,
    save_model,
    weight_files,
)
from trueport.onnx_graph.float16 import finite_peak, fits_fp16
from trueport.onnx_graph.layers import multiply_adds
from trueport.onnx_graph.parallel import default_jobs, in_order, release_memory
from trueport.onnx_graph.runner import FusedRunner, Runner, arrays_of, outputs_of
from trueport.onnx_graph.traversal import key
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.text import beside, counted, detailed

_USUAL_SHARE = 0.9  # of the multiply-adds that can be INT8
_FEW_SAMPLES = 16

T = TypeVar("T")


def tune(path: Path, data: Data, output: Path, options: Options) -> Report:
    metric = load_metric(options.metric) if isinstance(options.metric, str) else options.metric
    metric = metric if options.min_cosine is None else "cosine"
    model, limit = load_model(path), options.limit or EFFORTS[options.effort].samples
    inputs = model_inputs(model)
    batch = None if any(each.fixed_batch for each in inputs) else 1
    dataset = Dataset(data, inputs, preprocess=options.preprocess, batch=batch, limit=limit)
    files = recipe_files(output)
    check_outputs([output, data_file(output), *files], [path, *weight_files(model), *dataset.files])
    digest = fingerprint(path, model)
    prepared = PreparedModel(model, path, TARGETS[options.target], options.fp16)
    del model
    excluded = {key(each) for each in excluded_layers([*prepared.layers.values()], options.exclude)}
    # Each task has one thread, which is faster and gives the same bits on any number of cores.
    with threadpool_limits(1), np.errstate(all="ignore"):
        tuner = Tuner(prepared, list(dataset), options, metric)
        draft = tuner.draft(digest, excluded)
        with located(path):
            built, found = tuner.search(draft)
    release_memory()
    written = save_model(built.model, output)
    write_recipe(built.recipe, tuner.arrays, files[0])
    return built.report(
        path, written, [*found, _of_recipe(built, files[0]), *dataset.diagnostics()]
    )


class Tuner:
    def __init__(
        self, prepared: PreparedModel, batches: list[Batch], options: Options, metric: Any
    ) -> None:
        self._prepared, self._options, self._effort = prepared, options, EFFORTS[options.effort]
        self._fitted, self._held = _split(batches, self._effort.held_aside)
        self._done = 0
        self._total = len(batches) + len(prepared.readers) + len(self._held) * self._effort.trials
        self._observer = Observer(prepared, self._effort)
        release_memory()
        first = self._observer.outputs(self._held[0])
        if not first:
            raise InputError("no output of the model is a tensor, so fidelity cannot be measured")
        self._metric = find_metric(metric, first, len(self._held[0].samples))
        self._goal = self._metric.goal if options.goal is None else options.goal
        # A run that is probed holds about this many times what a plain one does.
        self._jobs = options.jobs or default_jobs(32 * self._observer.runner.peak_bytes)
        tasks = (partial(self._observer.outputs, batch) for batch in self._held[1:])
        self._expected = [first, *self._run(tasks)]
        self._metric.judge([first], [first])  # a faulty metric fails now, not after the work

    def draft(self, digest: str, excluded: set[str]) -> Recipe:
        """The recipe with every layer in INT8 that can be."""
        prepared, observed = self._prepared, Observations()
        for found in self._run(self._observer.tasks(self._fitted, self._metric.probe)):
            observed.add(found)
        backward = self._observer.backward
        del self._observer, found
        release_memory()
        optimizer = Optimizer(prepared, observed, backward, self._effort)
        peaks = {name: np.abs(observed.ends.get(name, np.nan)).max() for name in prepared.readers}
        usable = [name for name, peak in peaks.items() if peak < ABSURD_ABOVE]
        optimizer.choose(usable, self._run)
        self.arrays, self._loss = optimizer.arrays, optimizer.loss
        self._unsupported = dict(sorted(backward.unsupported))
        whole = sum(self._loss.values()) or 1.0
        shares = {name: float(f"{loss / whole:.3g}") for name, loss in self._loss.items()}

        def shape(value: ir.Value) -> tuple[int, ...] | None:
            """As it was in a run, and inferred for a tensor that the run did not show."""
            seen = observed.example.get(str(value.name))
            return prepared.shapes.shape(value) if seen is None else seen.shape

        recipe = Recipe(
            format=FORMAT, model=digest, target=prepared.target.name, layers={}, tensors={}
        )
        for name, layer in prepared.layers.items():
            is_int8 = name in prepared.candidates and name not in excluded
            recipe.layers[name] = Layer(
                precision="int8" if is_int8 else "float",
                reason="excluded" if name in excluded else None,
                rounding="compensated" if ("nudges", name) in self.arrays else "nearest",
                bias_correction=("correction", name) in self.arrays,
                sensitivity=shares.get(name),
                multiply_adds=multiply_adds(layer, shape),
            )
        for name in usable:
            ends = _short(optimizer.grids[name].low), _short(optimizer.grids[name].high)
            recipe.tensors[name] = Tensor(range=ends, smoothing=optimizer.smoothings.get(name))
        if self._options.fp16:
            recipe.fp16, recipe.fp32_tensors = True, self._unfit_for_fp16(recipe)
        return recipe

    def search(self, draft: Recipe) -> tuple[Built, list[Diagnostic]]:
        """The model with the fewest multiply-adds in float that reaches the goal."""
        prepared, options = self._prepared, self._options
        _, widest = plan_of(prepared, draft)
        cost = {name: each or 0 for name, each in widest.costs.items() if name not in widest.floats}
        if not cost:
            raise InputError(f"no layer can be quantized: {widest.reasons()}")
        if options.min_int8_share is not None:
            budget = sum(cost.values()) - options.min_int8_share * widest.total
        else:
            budget = sum(cost.values()) * (1 - _USUAL_SHARE if options.goal is None else 1)
        last: dict[tuple[str, ...], Built] = {}  # one model at a time is in memory
        outputs: dict[tuple[str, ...], list[Outputs]] = {}

        def built(floats: list[str]) -> Built:
            if tuple(floats) not in last:
                last.clear()
                release_memory()
                last[tuple(floats)] = build(prepared, draft.with_floats(floats), self.arrays)
            return last[tuple(floats)]

        def judge(floats: list[str]) -> Trial:
            outputs[tuple(floats)] = self._outputs(built(floats).model)
            return Trial(floats, self._metric.judge(self._expected, outputs[tuple(floats)]))

        search = Search({name: self._loss.get(name, 0.0) for name in cost}, cost, budget)
        trials = search.run(judge, self._goal, self._metric.power, self._effort.trials)
        best = built(trials[0].floats)
        return best, [
            *self._diagnostics(trials, outputs[tuple(trials[0].floats)], best.coverage.share)
        ]

    def _run(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        for result in in_order(tasks, self._jobs, queued=self._jobs):
            yield result
            self._done += 1
            if self._options.progress:
                self._options.progress(self._done, max(self._done, self._total))

    def _outputs(self, model: ir.Model) -> list[Outputs]:
        names = list(self._expected[0])
        is_fused = self._prepared.target.runs_here
        runner = FusedRunner(model) if is_fused else Runner(model.clone(), names, "cpu")
        return [*self._run(partial(outputs_of, runner, each, names) for each in self._held)]

    def _unfit_for_fp16(self, recipe: Recipe) -> list[str]:
        """Measured on the smoothed model, whose tensors are not those of the original."""
        rewriter = Rewriter(self._prepared, recipe, self.arrays)
        rewriter.rewrite(plan_of(self._prepared, recipe)[0].inputs, rounds=False)
        names = ir.convenience.create_value_mapping(rewriter.model.graph).keys()
        runner = Runner(rewriter.model, names, "cpu")

        def peaks(batch: Batch) -> dict[str, float]:
            tensors = arrays_of(runner, batch)
            return {name: finite_peak(each) for name, each in tensors if each.dtype == np.float32}

        found = [*self._run(partial(peaks, each) for each in (*self._fitted, *self._held))]
        return [name for name in found[0] if not fits_fp16(max(each[name] for each in found))]

    def _diagnostics(
        self, trials: Sequence[Trial], actual: Sequence[Outputs], share: float
    ) -> Iterator[Diagnostic]:
        fitted, held = (sum(len(b.samples) for b in each) for each in (self._fitted, self._held))
        yield self._of_goal(trials, fitted, held)
        for name in self._expected[0]:
            score = Score()
            for batch, one, other in zip(self._held, self._expected, actual, strict=True):
                score.add(scores.of_output(one[name], other[name], list(batch.samples)))
            yield findings.of_output(name, score, held, {"cosine": -1.0})  # the goal judges it
        if (least := self._options.min_int8_share) is not None and share < least - 1e-9:
            message = f"{beside(share, least)} of the multiply-adds are INT8: below {least:g}"
            yield from CODES.about("target-missed/share", ["--min-int8-share"], message)
        if fitted < _FEW_SAMPLES:
            yield CODES.one("few-samples", "the data", f"calibrated on {counted(fitted, 'sample')}")
        if self._unsupported:
            message = f"no gradient for {detailed(self._unsupported, 5)}"
            yield CODES.one("rough-ranking", min(self._unsupported), message)

    def _of_goal(self, trials: Sequence[Trial], fitted: int, held: int) -> Diagnostic:
        name, goal, is_default = self._metric.name, self._goal, self._options.goal is None
        score, error = trials[0].score, trials[0].standard_error
        message = (
            f"{name} {beside(score, goal)} (standard error {error:.4f}) on "
            f"{counted(held, 'sample')} held aside, which {'meets' if score >= goal else 'misses'} "
            f"the {'default ' * is_default}target of {goal:g}; calibrated on {fitted:,}, and tried "
            f"{counted(len(trials), 'model')}"
        )
        measures = {"score": score, "standard_error": error, "target": goal}
        measures |= {"samples": held, "calibration_samples": fitted, "trials": len(trials)}
        missed = "target-missed/default" if is_default else "target-missed"
        return CODES.one("target-met" if score >= goal else missed, name, message, measures, [name])


def _of_recipe(built: Built, path: Path) -> Diagnostic:
    recipe = built.recipe
    layers = [each for name, each in recipe.layers.items() if name not in built.coverage.floats]
    compensated = sum(each.rounding == "compensated" for each in layers)
    smoothings = [each.smoothing for each in recipe.tensors.values() if each.smoothing]
    message = (
        f"{counted(len(smoothings), 'tensor')} smoothed "
        f"({sum(not each.into for each in smoothings):,} by new nodes), "
        f"{counted(sum(each.bias_correction for each in layers), 'bias correction')}, and "
        f"{counted(compensated, 'layer')} with compensated rounding"
    )
    return CODES.one("written/recipe", path, message)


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
