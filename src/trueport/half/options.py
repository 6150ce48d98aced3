"""What the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from trueport.onnx_graph.arguments import Progress, check_choice, check_counts
from trueport.onnx_graph.data.preprocess import Preprocessing
from trueport.onnx_graph.fidelity.goal import Goal


@dataclass(frozen=True, kw_only=True)
class Options:
    dtype: str
    preprocess: Preprocessing | None
    narrow_io: bool
    exclude: Sequence[str]
    goal: Goal
    batch: int | None
    limit: int | None
    jobs: int | None
    progress: Progress | None

    def __post_init__(self) -> None:
        check_choice("dtype", self.dtype, ("fp16", "bf16"))
        check_counts(batch=self.batch, limit=self.limit, jobs=self.jobs)
