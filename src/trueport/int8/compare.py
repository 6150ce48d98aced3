"""`int8 compare`: a quantized or 16-bit model against its float model, on data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress, check_counts, check_shares
from trueport.onnx_graph.data.preprocess import Preprocessing, as_preprocess
from trueport.onnx_graph.diagnostics import build_report, statuses_of
from trueport.onnx_graph.fidelity.goal import load_metric
from trueport.report import Report


def compare(
    model: PathLike,
    quantized: PathLike,
    data: Data,
    *,
    preprocess: str | Preprocessing | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    metric: str | Callable[..., float] | None = None,
    min_score: float | None = None,
    batch: int | None = None,
    limit: int | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run both models on data. Report each output's fidelity, and where the error first grows.

    A 16-bit model runs with true 16-bit tensors. An output below `min_cosine`, `min_agreement` or
    `min_score`, each from 0 to 1, is an error. `metric` is as for `quantize`, and the other
    arguments are as for `calibrate`. Raises InputError if a file or an argument cannot be used.
    """
    check_counts(batch=batch, limit=limit, jobs=jobs)
    check_shares(min_cosine=min_cosine, min_agreement=min_agreement, min_score=min_score)
    preprocess = as_preprocess(preprocess)
    require_onnx("int8 compare")
    from trueport.int8.qdq.saturation import unsafe_layers
    from trueport.onnx_graph.data.dataset import Dataset
    from trueport.onnx_graph.fidelity import findings
    from trueport.onnx_graph.fidelity.comparison import Comparison
    from trueport.onnx_graph.fidelity.judge import Judge
    from trueport.onnx_graph.fidelity.recognition import Outline
    from trueport.onnx_graph.files import load_model, model_inputs

    original = load_model(Path(model))
    dataset = Dataset(data, model_inputs(original), preprocess=preprocess, batch=batch, limit=limit)
    judge = Judge(Outline.of(original), load_metric(metric))
    other = load_model(Path(quantized), may_be_quantized=True)
    unsafe = list(unsafe_layers(other))  # a runner takes the weights away
    comparison = Comparison(original, other, provider, judge)
    interrupted = False
    try:
        dataset.follow(comparison.run(dataset, jobs), progress)
    except KeyboardInterrupt:
        interrupted = True

    scores = {name: each.score for name, each in judge.outputs.items()}
    asked = {"cosine": min_cosine, "agreement": min_agreement}
    bounds = {measure: least for measure, least in asked.items() if least is not None}
    for measure in bounds:
        if not interrupted and all(getattr(each, measure) is None for each in scores.values()):
            raise InputError(f"--min-{measure}: no output of these models has that measure")
    if min_score is not None:
        bounds["score"] = min_score
    found = list(findings.of_outputs(judge, bounds)) if judge.samples else []
    is_poor = any(each.finding.code == "low-fidelity" for each in found)
    found = [*findings.of_narrow_types(comparison, is_poor), *found, *unsafe]
    found += [*findings.of_tensors(original, comparison.scores, is_poor), *dataset.diagnostics()]
    scored = {name for name, each in scores.items() if each.samples or each.choices}
    skipped = [str(value.name) for value in original.graph.outputs if value.name not in scored]
    statuses = statuses_of(comparison.outputs, found, skipped)
    report = build_report(Path(quantized), statuses, found, findings.profile(original, comparison))
    return replace(report, interrupted=interrupted)
