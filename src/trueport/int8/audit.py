"""`int8 audit`: from a cache to a ranked list of what can cost accuracy."""

from pathlib import Path

from trueport.errors import InputError
from trueport.int8.audits.cache import Cache
from trueport.int8.audits.context import Context
from trueport.int8.audits.rules import RULES
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress, check_counts
from trueport.onnx_graph.data.preprocess import Preprocess, Preprocessing, Tokenize, as_preprocess
from trueport.onnx_graph.diagnostics import build_report, statuses_of
from trueport.report import Report


def audit(
    cache: PathLike,
    model: PathLike | None = None,
    data: Data | None = None,
    *,
    preprocess: str | Preprocessing | None = None,
    batch: int | None = None,
    limit: int | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Name what in a range file can cost accuracy, the likeliest cause first.

    The float `model` adds the rules that need a graph, and `data` those that need values.
    `preprocess` is what production uses; the input's range is held against it. The other
    arguments are as for `calibrate`. Raises InputError if a file or an argument cannot be used.
    """
    if data is not None and model is None:
        raise InputError("--data: needs --model, to run it through")
    check_counts(batch=batch, limit=limit, jobs=jobs)
    preprocess = as_preprocess(preprocess)
    if isinstance(preprocess, Tokenize) and data is None:
        raise InputError("--tokenizer: needs --data, with the sentences")
    images = preprocess if isinstance(preprocess, Preprocess) else None
    context, about_data = Context(Cache(cache), images), []
    if model is not None:
        require_onnx("int8 audit --model")
        from trueport.int8.audits.resolved import ResolvedCache
        from trueport.onnx_graph.files import load_model, model_inputs

        graph = load_model(Path(model))
        context.resolved = ResolvedCache(context.cache, graph)
        if data is not None:
            from trueport.int8.audits.measure import measure
            from trueport.onnx_graph.data.dataset import Dataset

            inputs = model_inputs(graph)
            dataset = Dataset(data, inputs, preprocess=preprocess, batch=batch, limit=limit)
            try:
                about_data = measure(context, graph, dataset, provider, jobs, progress)
            except KeyboardInterrupt:
                return Report(interrupted=True)

    found = []
    for rule in RULES:
        for each in list(rule(context)):
            found.append(each)
            context.blamed.update(each.subjects if each.finding.severity != "note" else ())
    found += about_data
    entries = context.cache.entries
    subjects = [*entries, *(name for each in found for name in each.subjects)]
    unknown = [name for name, entry in entries.items() if entry.kind == "unknown"]
    return build_report(
        Path(cache), statuses_of(subjects, found, unknown), found, context.profile()
    )
