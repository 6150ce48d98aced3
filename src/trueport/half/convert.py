"""`half`: from a float model and samples to a 16-bit model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from trueport.half.options import Options
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import Data, PathLike, Progress
from trueport.onnx_graph.data.preprocess import Preprocessing, as_preprocess
from trueport.onnx_graph.fidelity.goal import Goal
from trueport.report import Report


def convert(
    model: PathLike,
    output: PathLike,
    *,
    data: Data,
    dtype: str = "fp16",
    preprocess: str | Preprocessing | None = None,
    narrow_io: bool = False,
    exclude: str | Sequence[str] = (),
    min_cosine: float | None = None,
    metric: str | Callable[..., float] | None = None,
    min_score: float | None = None,
    batch: int | None = None,
    limit: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write `model` to `output` in `dtype`, "fp16" or "bf16", after measuring it on `data`.

    `data`, `preprocess` and `metric` are as for `trueport.int8.quantize`. Inputs and outputs keep
    their types unless `narrow_io` is set. `exclude` holds names or shell patterns of nodes,
    tensors or modules that are to stay in FP32. The other arguments are the options of `trueport
    half`. Raises InputError if a file or an argument cannot be used.
    """
    options = Options(
        dtype=dtype,
        preprocess=as_preprocess(preprocess),
        narrow_io=narrow_io,
        exclude=[exclude] if isinstance(exclude, str) else exclude,
        goal=Goal(min_cosine, metric, min_score),
        batch=batch,
        limit=limit,
        jobs=jobs,
        progress=progress,
    )
    require_onnx("half")
    try:
        from trueport.half.converter import Converter

        return Converter(Path(model), data, Path(output), options).run()
    except KeyboardInterrupt:
        return Report(interrupted=True)
