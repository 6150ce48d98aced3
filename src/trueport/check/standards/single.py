"""ATK's `single_bm`, in its older form and in that of the open releases."""

import torch

from trueport.check.oracle.expected import Expected
from trueport.check.standards.base import (
    Judge,
    Options,
    UnknownFormulaError,
    number,
    table_row,
    with_shared_rules,
)

# Powers of two: the threshold of each type, and the limit on the error balance.
_OLDER = {
    "fp16": {"high_precision": -11, "high_performance": -7, "balance": -10},
    "bf16": {"high_precision": -8, "high_performance": -6, "balance": -7},
    "fp32": {"high_precision": -14, "high_performance": -11, "balance": -14},
}
_OPEN = {"fp16": -10, "bf16": -7, "fp32": -13, "hf32": -11, "fp8e4m3": -3, "fp8e5m2": -2}

_OLDER_OPTIONS = {f"{dtype}_{option}" for dtype in _OLDER for option in ("error", "eb")}
_OPEN_OPTIONS = {"mare_ratio", *(f"{dtype}_thd" for dtype in _OPEN)}


def build(options: Options) -> Judge:
    """Only the older form has `type`, `*_error` and `*_eb`, so they select it."""
    given = {
        name: number(options, name) for name in options.keys() & (_OLDER_OPTIONS | _OPEN_OPTIONS)
    }
    is_older = "type" in options or bool(given.keys() & _OLDER_OPTIONS)
    kind = options.get("type") or "high_precision"
    if kind == "vector_fused":
        raise UnknownFormulaError
    if kind not in ("high_precision", "high_performance"):
        raise ValueError(f"type: {kind!r} is not high_precision, high_performance or vector_fused")

    def rule(
        actual: torch.Tensor, golden: torch.Tensor, expected: Expected
    ) -> tuple[torch.Tensor, str] | None:
        row = table_row(expected).replace("fp64", "fp32")
        if is_older and not row.startswith("fp8"):
            row = row.replace("hf32", "fp32")
            threshold = given.get(f"{row}_error", 2.0 ** _OLDER[row][kind])
            balance = given.get(f"{row}_eb", 2.0 ** _OLDER[row]["balance"])
            return _older(actual, golden, threshold, balance)
        threshold = given.get(f"{row}_thd", 2.0 ** _OPEN[row])
        return _open(actual, golden, threshold, given.get("mare_ratio", 10))

    return with_shared_rules(rule)


def _older(
    actual: torch.Tensor, golden: torch.Tensor, threshold: float, balance: float
) -> tuple[torch.Tensor, str] | None:
    error = (actual - golden) / golden.abs().clamp(min=1)
    if (worst := error.abs().max()) > threshold:
        return error.abs() > threshold, f"the worst error is {worst:.3g}, over {threshold:.3g}"
    if error.mean() > balance:  # signed, as in ATK
        return error > balance, f"the error balance is {error.mean():.3g}, over {balance:.3g}"
    return None


def _open(
    actual: torch.Tensor, golden: torch.Tensor, threshold: float, ratio: float
) -> tuple[torch.Tensor, str] | None:
    error = (actual - golden).abs() / (golden.abs() + 1e-7)
    for name, found, limit in (
        ("worst", error.max(), ratio * threshold),
        ("mean", error.mean(), threshold),
    ):
        if found >= limit:
            return error >= limit, f"the {name} relative error is {found:.3g}, over {limit:.3g}"
    return None
