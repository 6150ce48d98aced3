"""The steps from samples to a 16-bit model that has been seen to work, and their report."""

from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, RemoveUnusedNodesPass
from threadpoolctl import threadpool_limits

from trueport.errors import InputError, describe, located
from trueport.half.codes import CODES
from trueport.half.exclusion import excluded
from trueport.half.options import Options
from trueport.half.rounding import rounding_losses, worst_rounded
from trueport.onnx_graph.arguments import Data
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.diagnostics import Diagnostic, build_report, statuses_of
from trueport.onnx_graph.fidelity import findings
from trueport.onnx_graph.fidelity.detection import Outputs
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.fidelity.recognition import Outline
from trueport.onnx_graph.files import data_file, load_model, model_inputs, save_model, weight_files
from trueport.onnx_graph.float16.batch_norm import FoldAffinePass, FoldBatchNormPass
from trueport.onnx_graph.float16.conversion import Narrowed, name_shifts, narrowed
from trueport.onnx_graph.float16.emulation import EmulatePass
from trueport.onnx_graph.float16.magnitudes import Survey, of_weights
from trueport.onnx_graph.float16.plan import normalise
from trueport.onnx_graph.float16.types import FP16, TYPES, is_single, narrow_type_of
from trueport.onnx_graph.layers import factors, layers_of, multiply_adds
from trueport.onnx_graph.opset import RaiseOpsetPass
from trueport.onnx_graph.parallel import default_jobs, in_order, release_memory, within_memory
from trueport.onnx_graph.runner import FusedRunner, Runner, outputs_of
from trueport.onnx_graph.traversal import inner_nodes, values_of
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.text import counted

_VERIFIED, _VERIFIED_BYTES = 32, 256 << 20  # the most batches, and bytes of them, that are kept
_FEW_SAMPLES, _PROBED, _REPAIRS = 4, 2, 3
_USUAL_SHARE = 0.9  # of the multiply-adds, that stays narrow by default unless the loss is ruinous
_SLIGHT, _RUINOUS = 10, 100  # times the loss that the goal allows
_LOOK = "Run `int8 compare` on it to see where the error grows, and --exclude that."


@dataclass(frozen=True)
class _Trial:
    kept: dict[str, str]
    result: Narrowed
    judge: Judge


class Converter:
    def __init__(self, path: Path, data: Data, output: Path, options: Options) -> None:
        self._path, self._output, self._options = path, output, options
        self._narrow, goal = TYPES[options.dtype], options.goal
        # The task's figure is told, but says too little of errors this small to steer by.
        metric = goal.load_metric() or ("cosine" if goal.min_score is None else None)
        model = load_model(path)
        self._dataset = Dataset(
            data,
            model_inputs(model),
            preprocess=options.preprocess,
            batch=options.batch,
            limit=options.limit,
        )
        self._weight_files = weight_files(model)
        check_outputs(
            [output, data_file(output)], [path, *self._weight_files, *self._dataset.files]
        )
        with located(path):
            self._model = self._prepared(model)
        self._excluded = excluded(self._model, options.exclude)
        _fold(self._model, self._excluded)
        self._judge = Judge(Outline.of(self._model), metric)
        self._kept: list[tuple[Batch, Outputs]] = []
        self._samples = 0

    def run(self) -> Report:
        with threadpool_limits(1), np.errstate(all="ignore"):
            self._measure()
            best = self._search()
        self._kept.clear()
        release_memory()
        model, check = best.result.model, FusedRunner if self._narrow is FP16 else _check
        files = save_model(model, self._output, apart=bool(self._weight_files), check=check)
        found = [*self._diagnostics(best), self._written(model, files)]
        tensors = (each.name for each in best.result.profile.tensors)
        return build_report(self._path, statuses_of(tensors, found), found, best.result.profile)

    def _prepared(self, model: ir.Model) -> ir.Model:
        if model.functions:
            InlinePass()(model)
        if present := narrow_type_of(model):
            raise InputError(f"is {present} already, at least in part: give the FP32 model")
        model = RaiseOpsetPass(self._narrow.opset, str(self._narrow))(model).model
        normalise(model)
        if not any(map(is_single, values_of(model))):
            raise InputError("has no FP32 tensor")
        return model

    def _measure(self) -> None:
        survey = Survey(self._model)
        self._dataset.follow(self._survey(survey), self._options.progress)
        self._jobs = self._options.jobs or default_jobs(2 * survey.runner.peak_bytes)
        self._magnitudes = survey.magnitudes | of_weights(self._model)

        def shape(value: ir.Value) -> tuple[int, ...] | None:
            is_stored = value.shape is not None and value.shape.is_static()
            stored = tuple(value.shape.numpy()) if value.shape is not None and is_stored else None
            return survey.shapes.get(str(value.name), stored)

        self._costs = [multiply_adds(each, shape) for each in layers_of(self._model)]
        del survey.runner
        release_memory()

    def _survey(self, survey: Survey) -> Generator[int]:
        """Evenly spaced batches are kept to verify on, though their number is not known ahead."""
        tasks = (partial(lambda b: (b, *survey.measure(b)), each) for each in self._dataset)
        results = within_memory(tasks, self._options.jobs, lambda: survey.runner.peak_bytes)
        stride = 1
        for number, (batch, found, outputs) in enumerate(results):
            survey.add(found)
            if not number:
                self._judge.add(batch, outputs, outputs)  # a faulty metric fails before the work
            if number % stride == 0:
                size = sum(each.nbytes for each in (*batch.feeds.values(), *outputs.values()))
                if len(self._kept) >= max(_FEW_SAMPLES, min(_VERIFIED, _VERIFIED_BYTES // size)):
                    self._kept, stride = self._kept[::2], 2 * stride
            if number % stride == 0:
                self._kept.append((batch, outputs))
            self._samples += len(batch.samples)
            yield self._samples

    def _search(self) -> _Trial:
        """What is lost to rounding alone shows only in the outputs."""
        best = self._try(dict(self._unreached()) | self._excluded)
        is_default = self._options.goal.least is None
        # No cast is added for a slight miss of the default that may be chance.
        doubt = -2 if is_default and self._shortfall(best) < _SLIGHT else 1
        if self._shortfall(best, doubt) <= 1 or best.judge.are_alike:
            return best
        probed = [batch for batch, _ in self._kept[:: max(1, len(self._kept) // _PROBED)]]
        losses = rounding_losses(self._model, probed, best.judge, self._narrow, best.result.profile)
        costs: dict[str, float] = {}
        for layer, cost in zip(layers_of(self._model), self._costs, strict=True):
            for name in (str(value.name) for value in (*factors(layer), layer.outputs[0])):
                costs[name] = costs.get(name, 0) + (cost or 0)
        budget = float(sum(filter(None, self._costs)) or 1)
        budget *= 1 - _USUAL_SHARE if is_default and self._shortfall(best) < _RUINOUS else np.inf
        first, last, share = best.kept, best, 1.0
        for _ in range(_REPAIRS):
            share *= max(0.5 / self._shortfall(last), 1e-4)
            names = worst_rounded(losses, costs, share, budget)
            if last is not best:  # gradients do not reach into a branch or a loop
                inner = (each for node in self._model.graph for each in inner_nodes(node))
                names += [str(value.name) for node in inner for value in node.outputs]
            if (kept := dict.fromkeys(names, "precision") | first) != last.kept:
                last = self._try(kept)
            if self._shortfall(last) < max(1, 0.8 * self._shortfall(best, doubt)):
                best = last
            if self._shortfall(best) <= 1:
                break
        return best

    def _try(self, kept: dict[str, str]) -> _Trial:
        with located(self._path):
            result = narrowed(
                self._model.clone(), self._magnitudes, self._narrow, kept, self._options.narrow_io
            )
        name_shifts(result.model, result.forms)
        emulated = EmulatePass()(result.model.clone()).model
        batches, expected = zip(*self._kept, strict=True)
        names = list(expected[0])
        runner = Runner(emulated, names, "cpu")
        actual = in_order(
            (partial(outputs_of, runner, each, names) for each in batches), self._jobs
        )
        return _Trial(kept, result, self._judge.again(batches, expected, actual))

    def _unreached(self) -> Iterator[tuple[str, str]]:
        for graph in self._model.graph.subgraphs():
            made = [str(value.name) for node in graph for value in node.outputs if is_single(value)]
            if not any(self._magnitudes[name].peak for name in made if name in self._magnitudes):
                yield from ((name, "unreached") for name in made)

    def _goal(self, judge: Judge) -> float:
        usual = judge.steering.goal if judge.steering else self._narrow.goal
        return usual if self._options.goal.least is None else self._options.goal.least

    def _shortfall(self, trial: _Trial, errors: float = 1) -> float:
        """The loss and so many standard errors, as a multiple of what the goal allows."""
        figure = trial.judge.standing()
        loss = 1 - figure.value + errors * figure.standard_error
        return loss / (1 - self._goal(trial.judge) or 1e-12)

    def _diagnostics(self, best: _Trial) -> Iterator[Diagnostic]:
        judge, is_default = best.judge, self._options.goal.least is None
        samples = f"{judge.samples:,} of {counted(self._samples, 'sample')} in true {self._narrow}"
        yield findings.of_goal(judge, self._goal(judge), is_default, samples, _LOOK)
        yield from findings.of_outputs(judge, None)
        if self._samples < _FEW_SAMPLES:
            yield CODES.one(
                "few-samples", "the data", f"measured {counted(self._samples, 'sample')}"
            )
        yield from best.result.diagnostics
        yield from self._dataset.diagnostics()

    def _written(self, model: ir.Model, files: list[Path]) -> Diagnostic:
        layers = zip(layers_of(model), self._costs, strict=True)
        costs = [cost for layer, cost in layers if layer.outputs[0].dtype == self._narrow.dtype]
        casts = sum(node.op_type == "Cast" for node in model.graph.all_nodes())
        size = sum(file.stat().st_size for file in files)
        measures: dict[str, float] = {"layers": len(self._costs), "narrow_layers": len(costs)}
        message = f"{len(costs):,} of {counted(len(self._costs), 'layer')} in {self._narrow}"
        if total := sum(filter(None, self._costs)):
            measures["narrow_share"] = sum(filter(None, costs)) / total
            message += f", with {measures['narrow_share']:.1%} of the multiply-adds"
            if unknown := self._costs.count(None):
                message += f" (not counting {counted(unknown, 'layer')} of unknown shape)"
        message += f"; {counted(casts, 'cast')}; {size / 1e6:,.1f} MB"
        message += f", with {files[0].name}" if len(files) > 1 else ""
        return CODES.one("written", files[-1], message, measures | {"casts": casts, "bytes": size})


def _fold(model: ir.Model, kept: Collection[str]) -> None:
    """Each step that a layer takes in is a rounding less."""
    outputs, count = model.graph.outputs, len(model.graph.outputs)
    # Nothing is folded across an output.
    outputs.extend(value for node in model.graph for value in node.outputs if value.name in kept)
    for fold in (FoldBatchNormPass(), FoldAffinePass(), RemoveUnusedNodesPass()):
        fold(model)
    while len(outputs) > count:
        outputs.pop()


def _check(path: Path) -> None:
    """For BF16, which ONNX Runtime cannot load on a CPU."""
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"ONNX refuses the model that would be written: {describe(error)}"
        ) from None
