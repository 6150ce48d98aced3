"""`int8 compare`: a quantized model against its float model, on data."""

from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress, check_counts, check_shares
from trueport.onnx_graph.data.preprocess import Preprocessing, as_preprocess
from trueport.onnx_graph.diagnostics import build_report, statuses_of
from trueport.report import Report


def compare(
    model: PathLike,
    quantized: PathLike,
    data: Data,
    *,
    preprocess: str | Preprocessing | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    batch: int | None = None,
    limit: int | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run both models on data. Report each output's fidelity, and where the error first grows.

    An output below `min_cosine` or `min_agreement`, both from 0 to 1, is an error. The other
    arguments are as for `calibrate`. Raises InputError if a file or an argument cannot be used.
    """
    check_counts(batch=batch, limit=limit, jobs=jobs)
    check_shares(min_cosine=min_cosine, min_agreement=min_agreement)
    preprocess = as_preprocess(preprocess)
    require_onnx("int8 compare")
    from trueport.onnx_graph.data.dataset import Dataset
    from trueport.onnx_graph.fidelity import findings
    from trueport.onnx_graph.fidelity.comparison import Comparison
    from trueport.onnx_graph.files import load_model, model_inputs

    original = load_model(Path(model))
    dataset = Dataset(data, model_inputs(original), preprocess=preprocess, batch=batch, limit=limit)
    comparison = Comparison(original, load_model(Path(quantized), may_be_quantized=True), provider)
    interrupted = False
    try:
        dataset.follow(comparison.run(dataset, jobs), progress)
    except KeyboardInterrupt:
        interrupted = True

    scores, outputs = comparison.scores, comparison.outputs
    asked = {"cosine": min_cosine, "agreement": min_agreement}
    bounds = {measure: least for measure, least in asked.items() if least is not None}
    for measure in bounds:
        if not interrupted and all(getattr(scores[name], measure) is None for name in outputs):
            raise InputError(f"--min-{measure}: no output of these models has that measure")
    found = [findings.of_output(name, scores[name], comparison.samples, bounds) for name in outputs]
    is_poor = any(each.finding.severity != "note" for each in found)
    found += [*findings.of_tensors(original, scores, is_poor), *dataset.diagnostics()]
    scored = {name for name in outputs if scores[name].samples or scores[name].choices}
    skipped = [str(value.name) for value in original.graph.outputs if value.name not in scored]
    statuses = statuses_of(outputs, found, skipped)
    report = build_report(Path(quantized), statuses, found, findings.profile(original, scores))
    return replace(report, interrupted=interrupted)
