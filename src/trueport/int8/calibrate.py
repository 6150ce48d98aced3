"""`int8 calibrate`: from a model and data to a range file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from trueport.errors import InputError, located
from trueport.int8 import formats
from trueport.int8.codes.calibrate import CODES
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress, check_counts
from trueport.onnx_graph.data.preprocess import Preprocessing, as_preprocess
from trueport.onnx_graph.diagnostics import build_report
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.text import counted

_UNMERGEABLE = (
    "--method tensorrt depends on the order of the batches, so it cannot use merged "
    "statistics: give all the data in one local run, or use --method entropy"
)


def calibrate(
    model: PathLike,
    data: Data | None = None,
    output: PathLike | None = None,
    *,
    preprocess: str | Preprocessing | None = None,
    method: str = "mse",
    percentile: float | None = None,
    batch: int | None = None,
    limit: int | None = None,
    exclude: str | Sequence[str] = (),
    to: str = "tensorrt",
    tensorrt_version: str | None = None,
    statistics: PathLike | Sequence[PathLike] = (),
    save_statistics: PathLike | None = None,
    provider: str = "cpu",
    jobs: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Measure a float ONNX model on data, and write the range of each tensor to `output`.

    The arguments are the options of `trueport int8 calibrate`. `data` is a path or several, an
    array or a mapping from input name to array with samples on the first axis, or an iterable
    of such arrays, mappings, or tuples in the order of the inputs. With `Tokenize` as `preprocess`,
    it is paths, or sentences or pairs of them. `progress` is called with the number of samples
    done and their total, which for an iterable is the number done. Nothing is written if the
    report has an error or was interrupted by Ctrl-C. Raises InputError if a file or an argument
    cannot be used.
    """
    if isinstance(statistics, str | os.PathLike):
        statistics = [statistics]
    if data is None and not statistics:
        raise InputError("pass --data, or --statistics from an earlier run")
    if output is None and save_statistics is None:
        raise InputError("pass -o for the cache, or --save-statistics")
    check_counts(batch=batch, limit=limit, jobs=jobs)
    header = formats.target_header(to, tensorrt_version)
    preprocess = as_preprocess(preprocess)
    require_onnx("int8 calibrate")

    try:
        from trueport.int8.methods import choose_ranges, find_method
        from trueport.int8.statistics import checks, store
        from trueport.int8.statistics.cluster import ClusterCollector
        from trueport.int8.statistics.collector import Collector
        from trueport.int8.statistics.summary import HistogramKind
        from trueport.int8.statistics.tensors import TensorTable
        from trueport.onnx_graph.data.dataset import Dataset
        from trueport.onnx_graph.files import fingerprint, load_model, model_inputs, weight_files

        # Whatever can be refused is refused before the long run.
        chosen = find_method(method, percentile)
        path, shards = Path(model), [*map(Path, statistics)]
        table = TensorTable(load_model(path), [exclude] if isinstance(exclude, str) else exclude)
        sources, dataset = [path, *weight_files(table.model), *shards], None
        if data is not None:
            inputs = model_inputs(table.model)
            dataset = Dataset(data, inputs, preprocess=preprocess, batch=batch, limit=limit)
            sources += dataset.files
        check_outputs([Path(p) for p in (output, save_statistics) if p is not None], sources)
        if output is not None:
            formats.check_names(table.expected_names(), to)
        if output is not None and chosen.like_tensorrt and (ray or len(shards) + bool(dataset) > 1):
            raise InputError(_UNMERGEABLE)

        # From files and data to statistics. Saved ones must serve any method.
        digest = fingerprint(path, table.model) if shards or save_statistics is not None else ""
        seen = store.load_all(shards, digest, table.constant)
        if dataset:
            every = get_args(HistogramKind)
            kinds = [k for k in every if save_statistics is not None or k == chosen.histogram]
            collector = (
                ClusterCollector(ray, path, table, kinds, provider)
                if ray
                else Collector(table, kinds, provider)
            )
            fresh, steps = collector.statistics, collector.run(dataset, jobs)
            fresh.preprocessing = dataset.preprocessing
            dataset.follow(steps, progress, until=lambda: checks.has_fault(table, fresh))
            del collector  # it holds the weights
            with located("the data"):
                seen = seen.joined(fresh, table.constant)
        statuses, found = checks.review(table, seen)
        if dataset:
            statuses |= dict.fromkeys(dataset.unreadable, "skipped")
            found += dataset.diagnostics()
        is_sound = not checks.has_fault(table, seen)
        if is_sound and save_statistics is not None:
            store.save(seen, digest, Path(save_statistics))
            message = f"the statistics of {counted(len(seen.tensors), 'tensor')}"
            found.append(CODES.one("written", Path(save_statistics), message))
        if not is_sound or output is None:
            return build_report(path, statuses, found)

        # From statistics to ranges, and to their file.
        if chosen.like_tensorrt and not all(each.doubling for each in seen.tensors.values()):
            raise InputError(_UNMERGEABLE)
        ranges = replace(choose_ranges(table, seen, chosen), header=header)
        if not ranges.amax:
            raise InputError(f"{path}: no float tensor is left to write a range for")
        found += checks.of_ranges(table, seen, ranges)
        found.append(formats.write(ranges, Path(output), to, f"by {method}"))
        return build_report(path, statuses, found, checks.profile(table, seen, ranges))
    except KeyboardInterrupt:
        return Report(interrupted=True)
