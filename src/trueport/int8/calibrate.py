"""`int8 calibrate`: from a model and data to a range file."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from trueport.errors import InputError
from trueport.int8.formats import target_header
from trueport.onnx_graph.arguments import check_counts, check_outputs, require_onnx
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.report import Report

PathLike = str | os.PathLike[str]

DEFAULT_METHOD = "mse"


def calibrate(
    model: PathLike,
    data: PathLike | Iterable[Any] | None = None,
    output: PathLike | None = None,
    *,
    preprocess: str | Preprocess | None = None,
    method: str = DEFAULT_METHOD,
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
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Measure a float ONNX model on data, and write the range of each tensor to `output`.

    The arguments are the options of `trueport int8 calibrate`. `data` is a path or several, an
    array or a mapping from input name to array with samples on the first axis, or an iterable
    of such arrays, mappings, or tuples in the order of the inputs. `progress` is called with the
    number of samples done and their total, which for an iterable is the number done. Nothing is
    written if the report has an error or was interrupted by Ctrl-C. Raises InputError if a file
    or an argument cannot be used.
    """
    if isinstance(statistics, str | os.PathLike):
        statistics = [statistics]
    if data is None and not statistics:
        raise InputError("pass --data, or --statistics from an earlier run")
    if output is None and save_statistics is None:
        raise InputError("pass -o for the cache, or --save-statistics")
    check_counts(batch=batch, limit=limit, jobs=jobs)
    header = target_header(to, tensorrt_version)
    preprocess = Preprocess(preprocess) if isinstance(preprocess, str) else preprocess
    require_onnx("int8 calibrate")

    try:
        from trueport.int8.calibrator import Calibrator
        from trueport.int8.methods import find_method
        from trueport.onnx_graph.data.dataset import Dataset
        from trueport.onnx_graph.files import model_inputs, weight_files

        run = Calibrator(
            Path(model),
            find_method(method, percentile),
            [exclude] if isinstance(exclude, str) else exclude,
        )
        shards = [*map(Path, statistics)]
        sources, dataset = [Path(model), *weight_files(run.model), *shards], None
        if data is not None:
            inputs = model_inputs(run.model)
            dataset = Dataset(data, inputs, preprocess=preprocess, batch=batch, limit=limit)
            sources += dataset.files
        check_outputs([Path(p) for p in (output, save_statistics) if p is not None], sources)
        if (
            output is not None
            and run.method.like_tensorrt
            and (ray or len(shards) + bool(dataset) > 1)
        ):
            raise run.unmergeable()

        run.load(shards)
        if dataset:
            keep_all = save_statistics is not None
            run.measure(
                dataset, provider, jobs, ray, keep_all, progress or (lambda done, total: None)
            )
        if not run.has_failed():
            if save_statistics is not None:
                run.save(Path(save_statistics))
            if output is not None:
                run.write(Path(output), to, header, method)
        return run.report()
    except KeyboardInterrupt:
        return Report(interrupted=True)
