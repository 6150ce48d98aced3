"""`int8 compare`: a quantized model against its float model, on data."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from trueport.errors import InputError
from trueport.int8 import profiles
from trueport.onnx_graph.arguments import check_counts, check_shares, require_onnx
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.onnx_graph.diagnostics import build_report, statuses_of
from trueport.report import Report

PathLike = str | os.PathLike[str]


def compare(
    model: PathLike,
    quantized: PathLike,
    data: PathLike | Iterable[Any],
    *,
    preprocess: str | Preprocess | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    batch: int | None = None,
    limit: int | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Run both models on data. Report each output's fidelity, and where the error first grows.

    An output below `min_cosine` or `min_agreement`, both from 0 to 1, is an error. The other
    arguments are as for `calibrate`. Raises InputError if a file or an argument cannot be used.
    """
    check_counts(batch=batch, limit=limit, jobs=jobs)
    check_shares(min_cosine=min_cosine, min_agreement=min_agreement)
    preprocess = Preprocess(preprocess) if isinstance(preprocess, str) else preprocess
    require_onnx("int8 compare")
    from trueport.onnx_graph.data.dataset import Dataset
    from trueport.onnx_graph.fidelity import findings
    from trueport.onnx_graph.fidelity.comparison import Comparison
    from trueport.onnx_graph.files import load_model, model_inputs

    original = load_model(Path(model))
    dataset = Dataset(data, model_inputs(original), preprocess=preprocess, batch=batch, limit=limit)
    comparison, interrupted = (
        Comparison(original, load_model(Path(quantized), may_be_quantized=True), provider),
        False,
    )
    try:
        with closing(comparison.run(dataset, jobs)) as steps:
            for _ in steps:
                if progress:
                    progress(comparison.samples, max(comparison.samples, dataset.total or 0))
    except KeyboardInterrupt:
        interrupted = True

    scores, bounds = comparison.scores, findings.Bounds(min_cosine, min_agreement)
    outputs = [scores[name] for name in comparison.outputs]
    for flag, least, seen in (
        ("cosine", min_cosine, [each.cosine for each in outputs]),
        ("agreement", min_agreement, [each.agreement for each in outputs]),
    ):
        if least is not None and set(seen) == {None} and not interrupted:
            raise InputError(f"--min-{flag}: no output of these models has that measure")
    diagnostics = [
        findings.of_output(name, scores[name], comparison.samples, bounds)
        for name in comparison.outputs
    ]
    is_poor = any(cause.severity != "note" for cause, _ in diagnostics)
    diagnostics += [*findings.of_tensors(original, scores, is_poor), *dataset.diagnostics()]
    statuses = statuses_of(comparison.outputs, diagnostics)
    for name in (str(value.name) for value in original.graph.outputs):
        if name not in comparison.outputs or not (scores[name].samples or scores[name].choices):
            statuses[name] = "skipped"
    report = build_report(
        Path(quantized), statuses, diagnostics, profiles.of_scores(original, scores)
    )
    return replace(report, interrupted=interrupted)
