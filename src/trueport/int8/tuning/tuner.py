"""The steps from data to a recipe, its model and their report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx_ir as ir
from threadpoolctl import threadpool_limits

from trueport.errors import InputError, located
from trueport.int8.codes.quantize import CODES
from trueport.int8.qdq.coverage import Coverage
from trueport.int8.qdq.plan import excluded_layers
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.int8.targets import TARGETS
from trueport.int8.tuning.build import Built, build, plan_of
from trueport.int8.tuning.goals import first_ratio, float_budget, least_score, rotation_share
from trueport.int8.tuning.observer import Observations, Observer
from trueport.int8.tuning.optimization.optimizer import Optimizer
from trueport.int8.tuning.optimization.smoothing import Repairs
from trueport.int8.tuning.options import EFFORTS, Options
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import (
    FORMAT,
    Arrays,
    Layer,
    Recipe,
    Tensor,
    recipe_files,
    write_recipe,
)
from trueport.int8.tuning.rewrite import Rewriter
from trueport.int8.tuning.search import Search, Trial, allowed_loss
from trueport.onnx_graph.arguments import Data
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity import findings
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.fidelity.padding import sequences_of
from trueport.onnx_graph.fidelity.recognition import Outline
from trueport.onnx_graph.files import (
    data_file,
    fingerprint,
    load_model,
    model_inputs,
    weight_files,
)
from trueport.onnx_graph.float16.emulation import EmulatePass
from trueport.onnx_graph.float16.magnitudes import Survey
from trueport.onnx_graph.float16.plan import normalise
from trueport.onnx_graph.layers import multiply_adds
from trueport.onnx_graph.parallel import default_jobs, in_order, release_memory
from trueport.onnx_graph.runner import FusedRunner, Runner, outputs_of
from trueport.onnx_graph.traversal import key
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.text import beside, counted, detailed

_FEW_SAMPLES = 16
_RETRY = "Lower --min-int8-share, give more data, or use --effort standard if this was fast."

T = TypeVar("T")


def tune(path: Path, data: Data, output: Path, options: Options) -> Report:
    metric = options.goal.load_metric()
    model, limit = load_model(path), options.limit or EFFORTS[options.effort].samples
    inputs = model_inputs(model)
    batch = None if any(each.fixed_batch for each in inputs) else 1
    dataset = Dataset(data, inputs, preprocess=options.preprocess, batch=batch, limit=limit)
    files = recipe_files(output)
    check_outputs([output, data_file(output), *files], [path, *weight_files(model), *dataset.files])
    digest = fingerprint(path, model)
    target = TARGETS[options.target]
    prepared = PreparedModel(model, path, target, options.fp16, target.can_saturate)
    del model
    with located(path):
        excluded = _excluded(prepared, options)
    # Each task has one thread, which is faster and gives the same bits on any number of cores.
    with threadpool_limits(1), np.errstate(all="ignore"):
        tuner = Tuner(prepared, list(dataset), options, metric)
        draft = tuner.draft(digest, excluded)
        with located(path):
            built, found = tuner.search(draft)
    release_memory()
    written = built.save(output)
    write_recipe(built.recipe, tuner.arrays, files[0])
    return built.report(path, written, [*found, built.of_recipe(files[0]), *dataset.diagnostics()])


class Tuner:
    def __init__(
        self,
        prepared: PreparedModel,
        batches: list[Batch],
        options: Options,
        metric: str | MetricFunction | None,
    ) -> None:
        self._prepared, self._options, self._effort = prepared, options, EFFORTS[options.effort]
        self._fitted, self._held = _split(batches, self._effort.held_aside)
        self._done = 0
        self._total = len(batches) + len(prepared.readers) + len(self._held) * self._effort.trials
        self._observer = Observer(prepared, self._effort)
        release_memory()
        first = self._observer.outputs(self._held[0])
        self._judge = Judge(Outline.of(prepared.model), metric)
        self._judge.add(self._held[0], first, first)  # a faulty metric fails before the work
        # A run that is probed holds about this many times what a plain one does.
        self._jobs = options.jobs or default_jobs(32 * self._observer.runner.peak_bytes)
        tasks = (partial(self._observer.outputs, batch) for batch in self._held[1:])
        self._expected = [first, *self._run(tasks)]
        self._judge = self._judge.again(self._held, self._expected, self._expected)
        self._goal = least_score(options, self._judge)
        self._power = self._judge.steering.power if self._judge.steering else 1.0

    def draft(self, digest: str, excluded: set[str]) -> Recipe:
        """The recipe with every layer in INT8 that can be."""
        prepared, observed = self._prepared, Observations()
        for found in self._run(self._observer.tasks(self._fitted, self._judge.probe)):
            observed.add(found)
        backward = self._observer.backward
        del self._observer, found
        release_memory()
        allowed = allowed_loss(self._goal, self._power) * observed.probed
        optimizer = Optimizer(prepared, observed, backward, self._effort, self._repairs(allowed))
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
            format=FORMAT,
            model=digest,
            target=prepared.target.name,
            layers={},
            tensors={},
            safe_weights=prepared.safe_weights,
        )
        for table, nodes in prepared.tables.items():
            loss = sum(observed.tables.get(str(table.name), ()))
            if loss <= allowed and excluded.isdisjoint(map(key, nodes)):
                recipe.tables.append(str(table.name))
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
            recipe.tensors[name] = Tensor(
                range=ends,
                smoothing=optimizer.smoothings.get(name),
                per_token=optimizer.per_token.get(name),
            )
        if self._options.fp16:
            recipe.fp16 = True
            self.arrays |= self._magnitudes(recipe)
        return recipe

    def search(self, draft: Recipe) -> tuple[Built, list[Diagnostic]]:
        """The model with the fewest multiply-adds in float that reaches the goal."""
        prepared, options = self._prepared, self._options
        _, widest = plan_of(prepared, draft)
        cost = {name: each or 0 for name, each in widest.costs.items() if name not in widest.floats}
        widest.require_int8(options.fp16)
        budget = float_budget(options, sum(cost.values()), widest.added, widest.total)
        last: dict[tuple[str, ...], Built] = {}  # one model at a time is in memory
        judges: dict[tuple[str, ...], Judge] = {}

        def built(floats: list[str]) -> Built:
            if tuple(floats) not in last:
                last.clear()
                release_memory()
                last[tuple(floats)] = build(prepared, draft.with_floats(floats), self.arrays)
            return last[tuple(floats)]

        def judge(floats: list[str]) -> Trial:
            judges[tuple(floats)] = self._judged(built(floats).model)
            figure = judges[tuple(floats)].standing()
            return Trial(floats, figure.value, figure.standard_error)

        search = Search({name: self._loss.get(name, 0.0) for name in cost}, cost, budget)
        ratio = first_ratio(options, self._judge)
        trials = search.run(judge, self._goal, self._power, self._effort.trials, ratio)
        best, verdict = built(trials[0].floats), judges[tuple(trials[0].floats)]
        return best, [*self._diagnostics(verdict, len(trials), best.coverage.share)]

    def _repairs(self, allowed: float) -> Repairs | None:
        """For text, whose tokens differ in size far more than the patches of an image do."""
        if not sequences_of(self._held[0].feeds):
            return None
        return Repairs(allowed / len(self._prepared.readers), rotation_share(self._options))

    def _run(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        for result in in_order(tasks, self._jobs, queued=self._jobs):
            yield result
            self._done += 1
            if self._options.progress:
                self._options.progress(self._done, max(self._done, self._total))

    def _judged(self, model: ir.Model) -> Judge:
        names = list(self._expected[0])
        runner: Runner | FusedRunner
        if self._prepared.target.runs_here:
            runner = FusedRunner(model)
        else:
            clone = model.clone()
            if self._options.fp16:
                EmulatePass()(clone)
            runner = Runner(clone, names, "cpu")
        actual = self._run(partial(outputs_of, runner, each, names) for each in self._held)
        return self._judge.again(self._held, self._expected, actual)

    def _magnitudes(self, recipe: Recipe) -> Arrays:
        """Of the smoothed model, whose tensors are not those of the original."""
        rewriter = Rewriter(self._prepared, recipe, self.arrays)
        rewriter.rewrite(plan_of(self._prepared, recipe)[0].inputs)
        normalise(rewriter.model)
        survey = Survey(rewriter.model)
        del rewriter
        batches = (*self._fitted, *self._held)
        for found, _ in self._run(partial(survey.measure, each) for each in batches):
            survey.add(found)
        return {("magnitudes", n): np.array(astuple(m)) for n, m in survey.magnitudes.items()}

    def _diagnostics(self, judge: Judge, trials: int, share: float) -> Iterator[Diagnostic]:
        fitted = sum(len(batch.samples) for batch in self._fitted)
        samples = f"{counted(judge.samples, 'sample')} held aside"
        after = f"; calibrated on {fitted:,}, and tried {counted(trials, 'model')}"
        measures = {"calibration_samples": fitted, "trials": trials}
        is_default = self._options.goal.least is None
        yield findings.of_goal(judge, self._goal, is_default, samples, _RETRY, after, **measures)
        yield from findings.of_outputs(judge, None)
        if (least := self._options.min_int8_share) is not None and share < least - 1e-9:
            message = f"{beside(share, least)} of the multiply-adds are INT8: below {least:g}"
            yield from CODES.about("target-missed/share", ["--min-int8-share"], message)
        if fitted < _FEW_SAMPLES:
            yield CODES.one("few-samples", "the data", f"calibrated on {counted(fitted, 'sample')}")
        if self._unsupported:
            message = f"no gradient for {detailed(self._unsupported, 5)}"
            yield CODES.one("rough-ranking", min(self._unsupported), message)


def _excluded(prepared: PreparedModel, options: Options) -> set[str]:
    """Layers and lookups."""
    layers = [*prepared.layers.values()]
    nodes = excluded_layers([*layers, *chain(*prepared.tables.values())], options.exclude)
    names = {key(each) for each in nodes}
    plan = prepared.plan(dict.fromkeys(prepared.values, 1.0), names & prepared.layers.keys())
    Coverage(layers, plan.floats, {}).require_int8(options.fp16)
    return names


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
