"""How much each `--effort` looks at and tries."""

from dataclasses import dataclass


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
TARGETS = ("tensorrt", "onnxruntime")
