"""The interface of an accuracy standard, and what ATK's standards have in common."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trueport.check.oracle.expected import Expected
from trueport.check.tensors import differing, dtype_name, is_inexact, widen


@dataclass(frozen=True)
class Rejection:
    wrong: torch.Tensor  # which elements
    reason: str = ""


Judge = Callable[[torch.Tensor, Expected], Rejection | None]
Options = Mapping[str, Any]


class UnknownFormulaError(Exception):
    """ATK publishes no formula for the standard."""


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


def reject(wrong: torch.Tensor, reason: str = "") -> Rejection | None:
    return Rejection(wrong, reason) if wrong.any() else None


def exactly(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    return reject(differing(actual, expected.reference))


def within_one(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    apart = (actual.long() - expected.reference.long()).abs()
    return reject(apart > 1, "they differ by more than 1")


def parts(tensor: torch.Tensor) -> torch.Tensor:
    """In fp64, with a last axis for the real and, if there is one, the imaginary part."""
    wide = widen(tensor)
    return torch.view_as_real(wide) if wide.is_complex() else wide.unsqueeze(-1)


def same_special(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Where both are finite, both NaN, or the same infinity."""
    both_finite = first.isfinite() & second.isfinite()
    return both_finite | (first == second) | (first.isnan() & second.isnan())


def table_row(expected: Expected) -> str:
    """The dtype under which ATK's tables list an output."""
    name = "hf32" if expected.allows_tf32 else dtype_name(expected.dtype)
    return {"complex64": "fp32", "complex128": "fp64"}.get(name, name)


MISPLACED = "NaN or infinity is not where the reference has it"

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
