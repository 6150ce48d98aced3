"""The report of `quantize --data` and `quantize --recipe`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trueport.int8 import profiles, verdict
from trueport.int8.findings import Concern, about, finding
from trueport.int8.tuning.measuring.survey import Outputs
from trueport.int8.tuning.options import Options
from trueport.int8.tuning.recipe import Recipe
from trueport.int8.tuning.search import Trial
from trueport.int8.tuning.writing.building import Built
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.messages import beside, counted, listed
from trueport.onnx_graph.traversal import key, title
from trueport.report import Report

_FEW = 16  # samples


@dataclass(frozen=True)
class Verdict:
    measure: str
    goal: float
    trial: Trial
    trials: int
    fitted: int  # samples
    held: int
    outputs: dict[str, Score]
    guessed: list[str]  # operators whose gradient is not known


def scores_of(
    batches: Sequence[Batch], expected: Sequence[Outputs], actual: Sequence[Outputs]
) -> dict[str, Score]:
    found = {name: Score() for name in expected[0]}
    for batch, one, other in zip(batches, expected, actual, strict=True):
        for name, score in found.items():
            score.add(scores.of_output(one[name], other[name], list(batch.samples)))
    return found


def report(
    path: Path, recipe: Recipe, built: Built, files: Sequence[Path], concerns: Sequence[Concern]
) -> Report:
    kind = "written/model" if recipe.target == "tensorrt" else "written/onnxruntime"
    message = f"kept {counted(len(built.unhalved), 'tensor')} in FP32: {listed(built.unhalved)}"
    concerns = [*concerns, *about("fp32-tensor", built.unhalved, message)]
    outcome = built.outcome
    titles = {key(layer): title(layer) for layer in outcome.layers}
    profile = profiles.of_recipe(recipe, titles, outcome.floats)
    return outcome.report(path, concerns, outcome.written(kind, files), profile)


def of_tuning(
    found: Verdict, recipe: Recipe, built: Built, options: Options, path: Path
) -> Iterator[Concern]:
    yield _of_goal(found, options)
    for name, score in found.outputs.items():
        yield verdict.of_output(name, score, found.held, verdict.Bounds(-1.0, None))
    share = built.outcome.share
    if options.min_int8_share is not None and share < options.min_int8_share - 1e-9:
        least = options.min_int8_share
        message = f"{beside(share, least)} of the multiply-adds are INT8: below {least:g}"
        yield from about("target-missed/share", ["--min-int8-share"], message)
    if found.fitted < _FEW:
        yield (
            finding(
                "few-samples/tuning", "the data", f"calibrated on {counted(found.fitted, 'sample')}"
            ),
            (),
        )
    if found.guessed:
        yield (
            finding("rough-ranking", found.guessed[0], f"no gradient for {listed(found.guessed)}"),
            (),
        )
    layers = [each for name, each in recipe.layers.items() if name not in built.outcome.floats]
    compensated = sum(each.rounding == "compensated" for each in layers)
    smoothings = [each.smoothing for each in recipe.tensors.values() if each.smoothing]
    message = (
        f"{counted(len(smoothings), 'tensor')} smoothed "
        f"({sum(not each.into for each in smoothings):,} by new nodes), "
        f"{counted(sum(each.bias_correction for each in layers), 'bias correction')}, and "
        f"{counted(compensated, 'layer')} with compensated rounding"
    )
    yield finding("written/recipe", path, message), ()


def _of_goal(found: Verdict, options: Options) -> Concern:
    trial, is_met = found.trial, found.trial.score >= found.goal
    message = (
        f"{found.measure} {beside(trial.score, found.goal)} (standard error {trial.doubt:.4f}) on "
        f"{counted(found.held, 'sample')} held aside, which {'meets' if is_met else 'misses'} the "
        f"{'default ' * (options.goal is None)}target of {found.goal:g}; calibrated on "
        f"{found.fitted:,}, and tried {counted(found.trials, 'model')}"
    )
    kind = "target-missed" if options.goal is not None else "target-missed/default"
    measures = {"score": trial.score, "standard_error": trial.doubt, "target": found.goal}
    measures |= {"samples": found.held, "calibration_samples": found.fitted, "trials": found.trials}
    cause = finding("target-met" if is_met else kind, found.measure, message, measures=measures)
    return cause, [found.measure]
