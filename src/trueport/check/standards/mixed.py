"""ATK's `mixed_tolerance_bm`."""

import torch

from trueport.check.oracle.expected import Expected
from trueport.check.standards.base import Judge, Options, number, table_row, with_shared_rules

_COLUMNS = ("rtol", "atol", "max_abs_error_limit", "required_matched_ratio", "max_ulp_multiple")
_TABLE = {
    "fp16": (1.95e-3, 1.95e-3, 0.1),
    "bf16": (1.56e-2, 1.56e-2, 1.0),
    "fp32": (9.77e-4, 1.53e-5, 0.01),
    "hf32": (9.77e-4, 1.53e-5, 0.01),
    "fp8e4m3": (0.125, 0.125, 0.5),
    "fp8e5m2": (0.25, 0.25, 1.0),
}


def build(options: Options) -> Judge:
    settings = {
        f"{dtype}_{column}": value
        for dtype, row in _TABLE.items()
        for column, value in zip(_COLUMNS, (*row, 0.99, 32), strict=True)
    }
    for name in options:
        if name not in settings:
            raise ValueError(
                f"{name}: unknown option; write a dtype, _ and one of {', '.join(_COLUMNS)}"
            )
        settings[name] = number(options, name)

    def rule(
        actual: torch.Tensor, golden: torch.Tensor, expected: Expected
    ) -> tuple[torch.Tensor, str] | None:
        row = table_row(expected).replace("fp64", "fp32")
        rtol, atol, limit, share, ulps = (settings[f"{row}_{column}"] for column in _COLUMNS)
        error = (actual - golden).abs()
        loose = error > atol + rtol * golden.abs()
        if (matched := int((~loose).sum()) / len(loose)) < share:
            return loose, f"{matched:.2%} are within tolerance, under {share:.2%}"
        limits = torch.finfo(expected.dtype)
        last_place = limits.eps * golden.abs().clamp(min=limits.tiny).log2().floor().exp2()
        far = (error > limit) & (error > ulps * last_place)
        if far.any():
            return far, f"an error is over both {limit:g} and {ulps:g} units in the last place"
        return None

    return with_shared_rules(rule)
