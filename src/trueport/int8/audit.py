"""`int8 audit`: from a cache to a ranked list of what can cost accuracy."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from trueport.errors import InputError
from trueport.int8 import profiles
from trueport.int8.audits.cache import Cache
from trueport.int8.audits.context import Context
from trueport.int8.audits.rules import rules
from trueport.int8.sources import read_source
from trueport.onnx_graph.arguments import check_counts, require_onnx
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.onnx_graph.diagnostics import Diagnostic, build_report, statuses_of
from trueport.report import Report

PathLike = str | os.PathLike[str]


def audit(
    cache: PathLike,
    model: PathLike | None = None,
    data: PathLike | Iterable[Any] | None = None,
    *,
    preprocess: str | Preprocess | None = None,
    batch: int | None = None,
    limit: int | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Name what in a range file can cost accuracy, the likeliest cause first.

    The float `model` adds the rules that need a graph, and `data` those that need values.
    `preprocess` is what production uses; the input's range is held against it. The other
    arguments are as for `calibrate`. Raises InputError if a file or an argument cannot be used.
    """
    if data is not None and model is None:
        raise InputError("--data: needs --model, to run it through")
    check_counts(batch=batch, limit=limit, jobs=jobs)
    preprocess = Preprocess(preprocess) if isinstance(preprocess, str) else preprocess
    context = Context(Cache(Path(cache), read_source(Path(cache))[1]), preprocess)
    diagnostics: list[Diagnostic] = []
    remarks: list[Diagnostic] = []
    seen = {}
    if model is not None:
        require_onnx("int8 audit --model")
        from trueport.int8.audits.resolved import ResolvedCache
        from trueport.onnx_graph.files import load_model, model_inputs

        context.resolved = ResolvedCache(context.cache, load_model(Path(model)))
        if data is not None:
            from trueport.int8.audits.noise import collect, measure
            from trueport.int8.statistics import checks
            from trueport.int8.statistics.tensors import TensorTable
            from trueport.onnx_graph.data.dataset import Dataset

            inputs = model_inputs(context.resolved.model)
            dataset = Dataset(data, inputs, preprocess=preprocess, batch=batch, limit=limit)
            table = TensorTable(context.resolved.model.clone())  # running it takes its weights
            try:
                statistics = collect(table, dataset, provider, jobs, progress)
            except KeyboardInterrupt:
                return Report(interrupted=True)
            context.measured = measure(context.cache, table, statistics)
            floats = [t for t in table.tensors.values() if t.measured in statistics.tensors]
            seen = {each.name: statistics.tensors[each.measured] for each in floats}
            odd = checks.non_finite(table, floats, statistics)
            remarks += [diagnostic for diagnostic in odd if diagnostic[0].severity == "error"]
            remarks += [*checks.of_inputs(table, statistics), *dataset.diagnostics()]

    for rule in rules(has_model=model is not None):
        for cause, subjects in list(rule(context)):
            diagnostics.append(Diagnostic(cause, subjects))
            context.blamed.update(subjects if cause.severity != "note" else ())
    diagnostics += remarks
    entries = context.cache.entries
    statuses = statuses_of(
        [*entries, *(name for _, names in diagnostics for name in names)], diagnostics
    )
    for name, entry in entries.items():
        if entry.kind == "unknown" and statuses[name] == "passed":
            statuses[name] = "skipped"
    profile = profiles.of_cache(context.cache, context.resolved, seen)
    return build_report(Path(cache), statuses, diagnostics, profile)
