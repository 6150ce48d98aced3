"""ATK's accuracy standards. Each is built from its options, and judges one output."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch

from trueport.atk.plugins.configs import CaseConfig
from trueport.atk.plugins.loader import Registered
from trueport.errors import InputError
from trueport.tensors.comparison import MISPLACED, Rejection, parts, reject, same_special
from trueport.tensors.host import differing, dtype_name, is_inexact, patched


class Expected(Protocol):
    """What an output is held against."""

    @property
    def position(self) -> int: ...  # among the outputs
    @property
    def dtype(self) -> torch.dtype: ...  # of the output under test
    @property
    def allows_tf32(self) -> bool: ...
    @property
    def reference(self) -> torch.Tensor: ...  # in that dtype
    @property
    def unrounded(self) -> torch.Tensor: ...  # as the reference returned it
    @property
    def precise(self) -> torch.Tensor: ...  # from a run in fp64


Judge = Callable[[torch.Tensor, Expected], Rejection | None]
Options = Mapping[str, Any]


class NoFormulaError(Exception):
    """ATK publishes no formula for the standard, or for this dtype."""


_POWER = re.compile(r"\s*(\d{1,3})\s*(?:\*\*|\^)\s*\(?\s*([-+]?\d{1,2})\s*\)?\s*")


def number(options: Options, name: str) -> float:
    """An option's value, which real files write as 0.001, "1e-3" or "2**-10"."""
    text = str(options[name])
    try:
        power = _POWER.fullmatch(text)
        value = float(power[1]) ** int(power[2]) if power else float(text)
    except (ValueError, ArithmeticError):
        value = math.nan
    if not value >= 0:
        raise ValueError(f"{name}: {text[:40]!r} is not a number such as 0.001 or 2**-10")
    return value


def exactly(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    return reject(differing(actual, expected.reference))


def within_one(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    apart = (actual.long() - expected.reference.long()).abs()
    return reject(apart > 1, "they differ by more than 1")


def table_row(expected: Expected) -> str:
    """The dtype under which ATK's tables list an output."""
    name = "hf32" if expected.allows_tf32 else dtype_name(expected.dtype)
    return {"complex64": "fp32", "complex128": "fp64"}.get(name, name)


FiniteRule = Callable[[torch.Tensor, torch.Tensor, Expected], tuple[torch.Tensor, str] | None]


def with_shared_rules(rule: FiniteRule) -> Judge:
    """A standard that holds finite values to `rule`, which is given them as flat fp64 tensors.

    ATK passes an output unread if the reference holds a NaN. Here the rest is still judged.
    """

    def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
        if not is_inexact(actual):
            return (within_one if actual.dtype == torch.int8 else exactly)(actual, expected)
        got, golden = parts(actual), parts(expected.unrounded)
        rounded = parts(expected.reference)
        if rejection := reject(~same_special(got, rounded).all(-1), MISPLACED):
            return rejection
        finite = rounded.isfinite()
        failure = rule(got[finite], golden[finite], expected) if finite.any() else None
        return failure and spread_back(finite, *failure)

    return judge


def spread_back(judged: torch.Tensor, wrong: torch.Tensor, reason: str) -> Rejection:
    """A rejection of some among the `judged` parts, as one of whole elements."""
    return Rejection(torch.zeros_like(judged).masked_scatter(judged, wrong).any(-1), reason)


def equal(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    """Equal as numbers, so zero has no sign. A NaN must sit where the reference's does."""
    if not is_inexact(actual):
        return exactly(actual, expected)
    got, wanted = parts(actual), parts(expected.reference)
    return reject(~((got == wanted) | (got.isnan() & wanted.isnan())).all(-1))


def quantized(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    if is_inexact(actual) or actual.dtype == torch.bool:
        raise NoFormulaError
    return within_one(actual, expected)


# Powers of two: the threshold of each type, and the limit on the error balance.
_OLDER = {
    "fp16": {"high_precision": -11, "high_performance": -7, "balance": -10},
    "bf16": {"high_precision": -8, "high_performance": -6, "balance": -7},
    "fp32": {"high_precision": -14, "high_performance": -11, "balance": -14},
}
_OPEN = {"fp16": -10, "bf16": -7, "fp32": -13, "hf32": -11, "fp8e4m3": -3, "fp8e5m2": -2}

_OLDER_OPTIONS = {f"{dtype}_{option}" for dtype in _OLDER for option in ("error", "eb")}
_OPEN_OPTIONS = {"mare_ratio", *(f"{dtype}_thd" for dtype in _OPEN)}


def single_benchmark(options: Options) -> Judge:
    """Its older form has `type`, `*_error` and `*_eb`. Without those, it is the open releases'."""
    given = {
        name: number(options, name) for name in options.keys() & (_OLDER_OPTIONS | _OPEN_OPTIONS)
    }
    is_older = "type" in options or bool(given.keys() & _OLDER_OPTIONS)
    kind = options.get("type") or "high_precision"
    if kind == "vector_fused":
        raise NoFormulaError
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


_COLUMNS = ("rtol", "atol", "max_abs_error_limit", "required_matched_ratio", "max_ulp_multiple")
_TOLERANCES = {
    "fp16": (1.95e-3, 1.95e-3, 0.1),
    "bf16": (1.56e-2, 1.56e-2, 1.0),
    "fp32": (9.77e-4, 1.53e-5, 0.01),
    "hf32": (9.77e-4, 1.53e-5, 0.01),
    "fp8e4m3": (0.125, 0.125, 0.5),
    "fp8e5m2": (0.25, 0.25, 1.0),
}


def mixed_tolerance(options: Options) -> Judge:
    """Most elements are within a tolerance, and none is far off."""
    settings = {
        f"{dtype}_{column}": value
        for dtype, row in _TOLERANCES.items()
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


# Powers of two: the size up to which a value is small, and the error that counts in a small one.
_SMALL = {"fp16": (-11, -16), "bf16": (-8, -16), "fp32": (-14, -30), "hf32": (-14, -30)}
_RATIOS = {"max_re_ratio": 10.0, "avg_re_ratio": 2.0, "root_mean_squared_ratio": 2.0}
_MEASURES = ("worst relative error", "mean relative error", "root mean square error")
_SMALL_ERRORS_LIMIT = 2


def double_benchmark(options: Options) -> Judge:
    """The kernel's error against the reference's own."""
    # Real files misspell the first option.
    options = {name.replace("_ration", "_ratio"): value for name, value in options.items()}
    limits = [
        number(options, name) if name in options else usual for name, usual in _RATIOS.items()
    ]

    def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
        if table_row(expected) not in _SMALL:
            raise NoFormulaError
        small, counted = (2.0**power for power in _SMALL[table_row(expected)])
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


def comparer(plugin: Registered, case: Mapping[str, Any]) -> Judge:
    """A plugin as a standard."""

    def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
        file = f"output_{expected.position}.pt"
        sides = actual, expected.unrounded
        # The probes plant NaN and infinity, which few comparers expect. Those in place read as 0.
        got, wanted = map(parts, sides)
        agreed = (~got.isfinite() & same_special(got, wanted)).all(-1)
        local, remote = (patched(each, agreed, torch.zeros(each.shape)) for each in sides)
        try:
            with plugin.running():
                verdict = plugin.kind(CaseConfig.model_validate(case)).compute_accuracy_result(
                    local, remote, file
                )
            if verdict.result:
                return None
        except (Exception, SystemExit) as error:
            raise InputError(plugin.blame(error)) from None
        # It does not say which elements are wrong, so all that differ are shown.
        differ = differing(actual, expected.reference)
        reason = " ".join(str(verdict.error_info or "").split())[:300]
        return Rejection(differ if differ.any() else ~differ, reason)

    return judge


ATK_STANDARDS: dict[str, Callable[[Options], Judge]] = {
    "single_bm": single_benchmark,
    "mixed_tolerance_bm": mixed_tolerance,
    "cv_fused_double_benchmark": double_benchmark,
    "equal": lambda options: equal,
    "md5": lambda options: exactly,
    "binary_standard_v2": lambda options: exactly,
    "stand_quantize": lambda options: quantized,
}
# Under these, an output may be narrower than a reference that returns fp32.
TAKE_FP32_REFERENCE = "single_bm", "mixed_tolerance_bm"
