"""The report of `quantize --data` and `quantize --recipe`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trueport.int8 import profiles
from trueport.int8.data.batches import Batch
from trueport.int8.fidelity import scores, verdict
from trueport.int8.fidelity.scores import Score
from trueport.int8.findings import Concern, about, assemble, finding
from trueport.int8.graph.walks import title
from trueport.int8.migration import left_in_float, written_model
from trueport.int8.qdq.plan import Plan, Reason
from trueport.int8.tuning.detections import Outputs
from trueport.int8.tuning.layout import Layout
from trueport.int8.tuning.options import Options
from trueport.int8.tuning.recipe import Recipe
from trueport.int8.tuning.search import Trial
from trueport.int8.tuning.writing.building import Built
from trueport.int8.wording import counted, detailed, listed
from trueport.report import Report
from trueport.report.model import Status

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
    path: Path,
    layout: Layout,
    recipe: Recipe,
    built: Built,
    files: Sequence[Path],
    concerns: Sequence[Concern],
) -> Report:
    floats = dict(built.floats)
    for name, reason in floats.items():
        if reason.kind == "sensitive" and (share := recipe.layers[name].sensitivity) is not None:
            floats[name] = Reason(reason.kind, f"{share:.1%} of the error")
    plan, layers = Plan({}, floats=floats), [*layout.layers.values()]
    costs = {name: each.multiply_adds for name, each in recipe.layers.items()}
    kind = "written/model" if recipe.target == "tensorrt" else "written/onnxruntime"
    written = written_model(files, plan, costs, are_assumed=False, kind=kind)
    concerns = [*concerns, *left_in_float(layers, plan)]
    message = f"kept {counted(len(built.unhalved), 'tensor')} in FP32: {listed(built.unhalved)}"
    concerns += [*about("fp32-tensor", built.unhalved, message), (written, ())]
    statuses: dict[str, Status] = {
        title(layer): "skipped" if name in floats else "passed"
        for name, layer in layout.layers.items()
    }
    statuses |= {each.subject: "failed" for each, _ in concerns if each.severity == "error"}
    titles = {name: title(layer) for name, layer in layout.layers.items()}
    return assemble(path, statuses, concerns, profiles.of_recipe(recipe, titles, floats))


def of_tuning(
    found: Verdict, recipe: Recipe, built: Built, options: Options, path: Path
) -> Iterator[Concern]:
    yield _of_goal(found, options)
    for name, score in found.outputs.items():
        yield verdict.of_output(name, score, found.held, verdict.Bounds(-1.0, None))
    live = [name for name in recipe.layers if built.floats.get(name) != Reason("constant")]
    cost = {name: recipe.layers[name].multiply_adds or 0 for name in live}
    share = sum(cost[name] for name in live if name not in built.floats) / (sum(cost.values()) or 1)
    if options.min_int8_share is not None and share < options.min_int8_share - 1e-9:
        message = f"{share:.1%} of the multiply-adds are INT8: below {options.min_int8_share:g}"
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
    layers = [each for name, each in recipe.layers.items() if name not in built.floats]
    compensated = sum(each.rounding == "compensated" for each in layers)
    smoothings = [each.smoothing for each in recipe.tensors.values() if each.smoothing]
    message = (
        f"{counted(len(smoothings), 'tensor')} smoothed "
        f"({sum(not each.into for each in smoothings):,} by new nodes), "
        f"{counted(sum(each.bias_correction for each in layers), 'bias correction')}, and "
        f"{counted(compensated, 'layer')} with compensated rounding"
    )
    yield finding("written/recipe", path, message), ()


def reasons(layout: Layout, floats: Mapping[str, Reason]) -> str:
    return detailed({title(layout.layers[name]): floats[name].kind for name in floats})


def _of_goal(found: Verdict, options: Options) -> Concern:
    trial, is_met = found.trial, found.trial.score >= found.goal
    message = (
        f"{found.measure} {trial.score:.4f} (standard error {trial.doubt:.4f}) on "
        f"{counted(found.held, 'sample')} held aside, which {'meets' if is_met else 'misses'} the "
        f"{'default ' * (options.goal is None)}target of {found.goal:g}; calibrated on "
        f"{found.fitted:,}, and tried {counted(found.trials, 'model')}"
    )
    kind = "target-missed" if options.goal is not None else "target-missed/default"
    measures = {"score": trial.score, "standard_error": trial.doubt, "target": found.goal}
    measures |= {"samples": found.held, "calibration_samples": found.fitted, "trials": found.trials}
    cause = finding("target-met" if is_met else kind, found.measure, message, measures=measures)
    return cause, [found.measure]
