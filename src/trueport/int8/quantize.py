"""`int8 quantize`: from a float model, and data, ranges or a recipe, to a Q/DQ model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError, located
from trueport.int8.audits.cache import Cache
from trueport.int8.audits.context import Context
from trueport.int8.audits.rules.matching import stale
from trueport.int8.targets import DEFAULT_TARGET
from trueport.int8.tuning.options import Options
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress
from trueport.onnx_graph.data.preprocess import Preprocessing, Tokenize, as_preprocess
from trueport.onnx_graph.diagnostics import Diagnostic, build_report
from trueport.onnx_graph.fidelity.goal import Goal
from trueport.report import Report
from trueport.report.destinations import check_outputs

_WITH_RANGES = ("--exclude", "--force")


def quantize(
    model: PathLike,
    output: PathLike,
    *,
    data: Data | None = None,
    ranges: PathLike | None = None,
    recipe: PathLike | None = None,
    preprocess: str | Preprocessing | None = None,
    target: str | None = None,
    effort: str | None = None,
    fp16: bool = False,
    min_cosine: float | None = None,
    min_int8_share: float | None = None,
    metric: str | Callable[..., float] | None = None,
    min_score: float | None = None,
    exclude: str | Sequence[str] = (),
    force: bool = False,
    limit: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write `model` to `output` with Q/DQ nodes for INT8, from one of three sources.

    With `data`, as `calibrate` takes it, each choice is measured, and saved as a recipe beside
    `output`. `metric` may be a function of the float and the quantized outputs of a batch, by
    name, that gives 1 if they agree and less if not; a third parameter gets the inputs. `recipe`
    replays such a file. `ranges` is a range file of any format; nothing is written if it is of
    another model or export, unless `force` is set. `exclude` holds names or shell patterns of
    layers, or of their modules, inputs or outputs, that are to stay in float. The other arguments
    are the options of `trueport int8 quantize`. Raises InputError if a file or an argument cannot
    be used.
    """
    if sum(each is not None for each in (data, ranges, recipe)) != 1:
        raise InputError("pass one of --data, --ranges and --recipe")
    patterns = [exclude] if isinstance(exclude, str) else exclude
    given = {
        "--tokenizer" if isinstance(preprocess, Tokenize) else "--preprocess": preprocess,
        "--target": None if ranges is not None and target == DEFAULT_TARGET.name else target,
        "--effort": effort,
        "--fp16": fp16 or None,
        "--min-cosine": min_cosine,
        "--min-int8-share": min_int8_share,
        "--metric": metric,
        "--min-score": min_score,
        "--exclude": patterns or None,
        "--force": force or None,
        "--limit": limit,
        "--jobs": jobs,
    }
    for flag in (flag for flag, value in given.items() if value is not None):
        if recipe is not None:
            raise InputError(f"{flag}: a recipe holds every choice: edit it, or pass --data")
        if ranges is not None and flag not in _WITH_RANGES:
            raise InputError(f"{flag}: needs --data, not --ranges")
    if data is not None and force:
        raise InputError("--force: is for --ranges")
    options = Options(
        preprocess=as_preprocess(preprocess),
        target=target or DEFAULT_TARGET.name,
        effort=effort or "standard",
        fp16=fp16,
        goal=Goal(min_cosine, metric, min_score),
        min_int8_share=min_int8_share,
        exclude=patterns,
        limit=limit,
        jobs=jobs,
        progress=progress,
    )
    require_onnx("int8 quantize")
    if ranges is not None:
        return _from_ranges(Path(model), Path(ranges), Path(output), patterns, force)
    if recipe is not None:
        from trueport.int8.tuning.build import replay

        return replay(Path(model), Path(recipe), Path(output))
    try:
        from trueport.int8.tuning.tuner import tune

        assert data is not None
        return tune(Path(model), data, Path(output), options)
    except KeyboardInterrupt:
        return Report(interrupted=True)


def _from_ranges(
    path: Path, source: Path, output: Path, exclude: Sequence[str], force: bool
) -> Report:
    from trueport.int8.audits.resolved import ResolvedCache
    from trueport.int8.qdq.coverage import Coverage
    from trueport.int8.qdq.passes import prepare
    from trueport.int8.qdq.passes.insertion import InsertSymmetricPass
    from trueport.int8.qdq.plan import Planner, excluded_layers
    from trueport.onnx_graph.files import data_file, load_model, save_model, weight_files
    from trueport.onnx_graph.layers import layers_of, multiply_adds
    from trueport.onnx_graph.shapes import Shapes
    from trueport.onnx_graph.traversal import key

    cache, model = Cache(source), load_model(path)
    check_outputs([output, data_file(output)], [path, source, *weight_files(model)])
    context = Context(cache, resolved=ResolvedCache(cache, model))
    found, profile = [each.finding for each in stale(context)], context.profile()
    del context  # it would keep the weights that the passes replace
    if any(each.severity == "error" for each in found) and not force:
        fix = "Calibrate this model again. Nothing was written; --force uses these ranges anyway."
        refusals = [Diagnostic(replace(each, fix=fix), [str(source)]) for each in found]
        return build_report(path, {str(source): "failed"}, refusals)
    warnings = [Diagnostic(replace(each, severity="warning")) for each in found]

    with located(path):
        model = prepare(model)
        layers, shapes = layers_of(model), Shapes(model)
        ranges = {name: entry.amax for name, entry in cache.entries.items()}
        plan = Planner(model, shapes, ranges, DEFAULT_TARGET).plan(excluded_layers(layers, exclude))
        costs = {key(layer): multiply_adds(layer, shapes.shape) for layer in layers}
        InsertSymmetricPass(plan, shapes)(model)
    coverage, written = Coverage(layers, plan.floats, costs), []
    if plan.inputs:
        written.append(
            coverage.written(DEFAULT_TARGET, save_model(model, output), shapes.are_assumed)
        )
    return coverage.report(path, warnings, written, profile)
