"""The report of `quantize --data` and `quantize --recipe`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trueport.int8 import profiles
from trueport.int8.codes.quantize import CODES
from trueport.int8.targets import TARGETS
from trueport.int8.tuning.build import Built
from trueport.int8.tuning.options import Options
from trueport.int8.tuning.recipe import Recipe
from trueport.int8.tuning.search import Trial
from trueport.int8.tuning.sensitivity.observer import Outputs
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity import findings, scores
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.messages import beside, counted, listed
from trueport.onnx_graph.traversal import key, title
from trueport.report import Report

_FEW = 16  # samples


@dataclass(frozen=True)
class SearchResult:
    measure: str
    goal: float
    trial: Trial
    trials: int
    fitted: int  # samples
    held: int
    outputs: dict[str, Score]
    unsupported: list[str]  # operators whose gradient is not known


def scores_of(
    batches: Sequence[Batch], expected: Sequence[Outputs], actual: Sequence[Outputs]
) -> dict[str, Score]:
    found = {name: Score() for name in expected[0]}
    for batch, one, other in zip(batches, expected, actual, strict=True):
        for name, score in found.items():
            score.add(scores.of_output(one[name], other[name], list(batch.samples)))
    return found


def report(
    path: Path,
    recipe: Recipe,
    built: Built,
    files: Sequence[Path],
    diagnostics: Sequence[Diagnostic],
) -> Report:
    message = (
        f"kept {counted(len(built.fp32_tensors), 'tensor')} in FP32: {listed(built.fp32_tensors)}"
    )
    diagnostics = [*diagnostics, *CODES.about("fp32-tensor", built.fp32_tensors, message)]
    coverage = built.coverage
    titles = {key(layer): title(layer) for layer in coverage.layers}
    profile = profiles.of_recipe(recipe, titles, coverage.floats)
    return coverage.report(
        path, diagnostics, coverage.written(TARGETS[recipe.target], files), profile
    )


def of_tuning(
    found: SearchResult, recipe: Recipe, built: Built, options: Options, path: Path
) -> Iterator[Diagnostic]:
    yield _of_goal(found, options)
    for name, score in found.outputs.items():
        yield findings.of_output(name, score, found.held, findings.Bounds(-1.0, None))
    share = built.coverage.share
    if options.min_int8_share is not None and share < options.min_int8_share - 1e-9:
        least = options.min_int8_share
        message = f"{beside(share, least)} of the multiply-adds are INT8: below {least:g}"
        yield from CODES.about("target-missed/share", ["--min-int8-share"], message)
    if found.fitted < _FEW:
        yield CODES.one(
            "few-samples", "the data", f"calibrated on {counted(found.fitted, 'sample')}"
        )
    if found.unsupported:
        yield CODES.one(
            "rough-ranking",
            found.unsupported[0],
            f"no gradient for {listed(found.unsupported)}",
        )
    layers = [each for name, each in recipe.layers.items() if name not in built.coverage.floats]
    compensated = sum(each.rounding == "compensated" for each in layers)
    smoothings = [each.smoothing for each in recipe.tensors.values() if each.smoothing]
    message = (
        f"{counted(len(smoothings), 'tensor')} smoothed "
        f"({sum(not each.into for each in smoothings):,} by new nodes), "
        f"{counted(sum(each.bias_correction for each in layers), 'bias correction')}, and "
        f"{counted(compensated, 'layer')} with compensated rounding"
    )
    yield CODES.one("written/recipe", path, message)


def _of_goal(found: SearchResult, options: Options) -> Diagnostic:
    score, error, goal = found.trial.score, found.trial.standard_error, found.goal
    message = (
        f"{found.measure} {beside(score, goal)} (standard error {error:.4f}) on "
        f"{counted(found.held, 'sample')} held aside, which "
        f"{'meets' if score >= goal else 'misses'} the {'default ' * (options.goal is None)}target "
        f"of {goal:g}; calibrated on {found.fitted:,}, and tried {counted(found.trials, 'model')}"
    )
    missed = "target-missed" if options.goal is not None else "target-missed/default"
    measures = {"score": score, "standard_error": error, "target": goal}
    measures |= {"samples": found.held, "calibration_samples": found.fitted, "trials": found.trials}
    kind = "target-met" if score >= goal else missed
    return CODES.one(kind, found.measure, message, measures, [found.measure])
