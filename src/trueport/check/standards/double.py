"""ATK's `cv_fused_double_benchmark`: the kernel's error against the reference's own."""

import torch

from trueport.check.oracle.expected import Expected
from trueport.check.standards import default
from trueport.check.standards.base import (
    MISPLACED,
    Judge,
    Options,
    Rejection,
    number,
    parts,
    reject,
    same_special,
    spread_back,
    table_row,
)

# Powers of two: the size up to which a value is small, and the error that counts in a small one.
_TABLE = {"fp16": (-11, -16), "bf16": (-8, -16), "fp32": (-14, -30), "hf32": (-14, -30)}
_LIMITS = {"max_re_ratio": 10.0, "avg_re_ratio": 2.0, "root_mean_squared_ratio": 2.0}
_MEASURES = ("worst relative error", "mean relative error", "root mean square error")
_SMALL_ERRORS_LIMIT = 2


def build(options: Options) -> Judge:
    # Real files misspell the first option.
    options = {name.replace("_ration", "_ratio"): value for name, value in options.items()}
    limits = [
        number(options, name) if name in options else usual for name, usual in _LIMITS.items()
    ]

    def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
        if table_row(expected) not in _TABLE:
            return default.judge(actual, expected)
        small, counted = (2.0**power for power in _TABLE[table_row(expected)])
        got, plain, golden = parts(actual), parts(expected.reference), parts(expected.precise)
        placed = same_special(got, golden) | same_special(got, plain)
        if rejection := reject(~placed.all(-1), MISPLACED):
            return rejection
        finite = got.isfinite() & plain.isfinite() & golden.isfinite()
        size = golden[finite].abs()
        error, own = ((each - golden)[finite].abs() for each in (got, plain))
        large = size > small
        figures = (_figures(each[large], size[large]) for each in (error, own))
        for name, limit, found, usual in zip(_MEASURES, limits, *figures, strict=True):
            if (ratio := found / max(usual, small)) > limit:
                measure = error if name == _MEASURES[-1] else error / size
                reason = f"the {name} is {ratio:.3g} times the reference's, over {limit:g}"
                return spread_back(
                    finite, large & (measure >= min(found, limit * max(usual, small))), reason
                )
        wrong, usual_wrong = (~large & (each > counted) for each in (error, own))
        if wrong.sum() > _SMALL_ERRORS_LIMIT * max(1, int(usual_wrong.sum())):
            reason = f"small values are off, where {int(usual_wrong.sum())} of the reference's are"
            return spread_back(finite, wrong, reason)
        return None

    return judge


def _figures(error: torch.Tensor, size: torch.Tensor) -> tuple[float, float, float]:
    if not len(error):
        return 0.0, 0.0, 0.0
    relative = error / size.clamp(min=1e-7)
    return float(relative.max()), float(relative.mean()), float(error.square().mean().sqrt())
