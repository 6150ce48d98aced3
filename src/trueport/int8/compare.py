"""`int8 compare`: a quantized or 16-bit model against its float model, on data."""

from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress, check_counts, check_shares
from trueport.onnx_graph.data.preprocess import Preprocessing, as_preprocess
from trueport.onnx_graph.diagnostics import build_report, statuses_of
from trueport.onnx_graph.fidelity.goal import load_metric
from trueport.report import Report

_FIRST_BATCHES = 8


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
    from trueport.onnx_graph.fidelity import blame, findings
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
    asked = {"cosine": min_cosine, "agreement": min_agreement, "score": min_score}
    bounds = {measure: least for measure, least in asked.items() if least is not None}

    def check_bounds() -> None:
        judged = {each for name in judge.outputs for each in findings.judged_measures(name, judge)}
        for measure in sorted(bounds.keys() - judged):
            raise InputError(f"--min-{measure}: no output of these models has that measure")

    def run() -> Generator[int]:
        for number, done in enumerate(comparison.run(dataset, jobs)):
            if number == _FIRST_BATCHES:
                check_bounds()  # before the long work
            yield done
        check_bounds()
        if metric == "embedding" and not judge.steering:
            raise InputError("--metric embedding: needs 8 samples, with vectors of one size")

    interrupted = False
    try:
        dataset.follow(run(), progress)
    except KeyboardInterrupt:
        interrupted = True

    found = list(findings.of_outputs(judge, bounds)) if judge.samples else []
    found = [*blame.explained(original, comparison, found), *unsafe, *dataset.diagnostics()]
    scored = {name for name, each in judge.outputs.items() if each.is_scored}
    skipped = [str(value.name) for value in original.graph.outputs if value.name not in scored]
    statuses = statuses_of(comparison.outputs, found, skipped)
    report = build_report(Path(quantized), statuses, found, blame.profile(original, comparison))
    return replace(report, interrupted=interrupted)
