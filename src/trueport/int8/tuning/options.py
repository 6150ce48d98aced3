"""What the user asked of a run with data, and how much each `--effort` tries."""

from collections.abc import Sequence
from dataclasses import dataclass

from trueport.errors import InputError
from trueport.int8.targets import FP16_TARGETS, TARGETS
from trueport.onnx_graph.arguments import Progress, check_choice, check_counts, check_shares
from trueport.onnx_graph.data.preprocess import Preprocessing
from trueport.onnx_graph.fidelity.goal import Goal


@dataclass(frozen=True)
class Effort:
    samples: int  # the most that are read, unless --limit says otherwise
    held_aside: int  # the most that judge
    probed: int  # the most for which gradients are computed
    rows: int  # kept of each layer's input
    strengths: tuple[float, ...]  # of SmoothQuant
    compensates: bool  # whether error-compensating rounding is tried
    trials: int  # the most models that are built and judged


EFFORTS = {
    "fast": Effort(48, 6, 8, 384, (0.5, 0.8), compensates=False, trials=1),
    "standard": Effort(256, 32, 24, 1152, (0.35, 0.5, 0.65, 0.8), compensates=True, trials=4),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    preprocess: Preprocessing | None
    target: str
    effort: str
    fp16: bool
    goal: Goal
    min_int8_share: float | None
    exclude: Sequence[str]
    limit: int | None
    jobs: int | None
    progress: Progress | None

    def __post_init__(self) -> None:
        check_counts(limit=self.limit, jobs=self.jobs)
        check_choice("target", self.target, TARGETS)
        check_choice("effort", self.effort, EFFORTS)
        check_shares(min_int8_share=self.min_int8_share)
        if self.fp16 and not TARGETS[self.target].takes_fp16:
            raise InputError(f"--fp16 is for --target {FP16_TARGETS}: on a CPU it only costs time")
