"""Holding a call's outputs against the reference's, and saying where they are wrong."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from trueport.check.reference.answer import Key, Outputs
from trueport.check.reference.nondeterminism import unlike
from trueport.check.reference.oracle import Expected, Oracle
from trueport.check.standards import Standard, default
from trueport.check.standards.narrower import advice, narrower_type
from trueport.check.trial.maps import map_elements, map_errors, map_memory
from trueport.check.trial.patterns import describe_pattern
from trueport.report.pictures import ErrorMap
from trueport.tensors.host import (
    PACKED,
    is_inexact,
    is_narrow,
    same_bytes,
    signature,
    was_widened,
    widen,
)
from trueport.tensors.placement import Footprint

_MOST_MAPPED = 1 << 22  # elements, of which a map of the error takes several copies in 64 bits


@dataclass(frozen=True)
class Discrepancy:
    """`wrong` marks the elements; it is None if the shape, dtype or count is wrong."""

    message: str
    key: Key | None = None
    wrong: torch.Tensor | None = None
    actual: torch.Tensor | None = None
    expected: torch.Tensor | None = None
    footprint: tuple[str, Footprint] | None = None  # of a tensor between guards, with its name
    is_undefined: bool = False  # `expected` was never written either
    excess: float = math.inf  # as a `Rejection` has it
    precision: str | None = None  # the type whose rounding would explain it; the message says so

    def without_advice(self) -> "Discrepancy":
        """For an error that other data has shown to be no matter of precision."""
        message = (
            self.message.replace(advice(self.precision), "") if self.precision else self.message
        )
        return replace(self, message=message, precision=None)

    def evidence(self) -> dict[str, Any]:
        """The fields of a finding that show the first wrong element, the pattern and the maps."""
        if self.wrong is None or self.actual is None or self.expected is None:
            return {"memory": map_memory(*self.footprint)} if self.footprint else {}
        first = self.wrong.reshape(-1).view(torch.uint8).argmax()
        index = tuple(int(each) for each in np.unravel_index(int(first), self.wrong.shape))
        return {
            "index": index,
            "expected": "a value" if self.is_undefined else _spell(self.expected[index]),
            "actual": _spell(self.actual[index]),
            "pattern": describe_pattern(self.wrong, self.actual, self.expected),
            "elements": map_elements(self.wrong.numpy()),
            "memory": self.footprint and map_memory(*self.footprint, self.wrong.numpy()),
            "error_map": None if self.is_undefined else _error_map(self.actual, self.expected),
        }


def compare(oracle: Oracle, outputs: Outputs, standard: Standard) -> Discrepancy | None:
    """The first output that is wrong."""
    outputs = {key: _in_the_references_form(oracle, key, each) for key, each in outputs.items()}
    for key, actual in outputs.items():
        wanted = oracle.outputs[key]
        may_be_narrower = oracle.is_widened or standard.takes_fp32_reference
        narrower = wanted.dtype == torch.float32 and is_narrow(actual)
        if oracle.problem.returns_wide and was_widened(wanted, actual.dtype, oracle.inputs):
            may_be_narrower = narrower = True
        if actual.shape != wanted.shape or not (
            actual.dtype == wanted.dtype or (may_be_narrower and narrower)
        ):
            return Discrepancy(
                f"{oracle.label(key)} is {signature(actual)}, not {signature(wanted)}", key
            )
    discrepancy = _first_wrong(oracle, outputs, standard)
    if discrepancy and oracle.trace.leaves_a_choice:
        return _first_wrong(oracle, oracle.trace.settle(outputs), standard)
    return discrepancy


def _in_the_references_form(oracle: Oracle, key: Key, actual: torch.Tensor) -> torch.Tensor:
    if key.is_operand or key.position not in oracle.problem.statistics:
        return actual
    if not (wanted := oracle.outputs[key]).numel():
        return wanted
    is_wider = actual.dtype == torch.float32 and is_narrow(wanted)
    return actual.to(wanted.dtype) if is_wider else actual


def wrong_elements(
    oracle: Oracle, key: Key, actual: torch.Tensor, wrong: torch.Tensor, state: str = "wrong"
) -> Discrepancy:
    count, total = int(wrong.sum()), wrong.numel()
    what = f"{oracle.label(key)} ({signature(actual)})"
    if total > 1:
        what = f"{count:,} of {total:,} elements of {what}"
    message = f"{what} {'is' if count == 1 else 'are'} {state}"
    return Discrepancy(message, key, wrong, actual, oracle.outputs[key])


def _first_wrong(oracle: Oracle, outputs: Outputs, standard: Standard) -> Discrepancy | None:
    for key, actual in outputs.items():
        own = None if standard.is_plugin else oracle.outputs[key]
        known = own, oracle.accepted.get((key, standard.name))
        if any(each is not None and same_bytes(actual, each) for each in known):
            continue
        if found := _judge(oracle, key, actual, standard):
            return found
        oracle.accepted[key, standard.name] = actual.clone()
    return None


def _judge(
    oracle: Oracle, key: Key, actual: torch.Tensor, standard: Standard
) -> Discrepancy | None:
    is_default = standard.rule is default.judge
    if is_default and default.is_plainly_right(actual, Expected(oracle, key, actual.dtype)):
        return None
    if not standard.is_plugin and oracle.nondeterminism.is_random(key):
        return _judge_draws(oracle, key, actual)
    expected = Expected(oracle, key, actual.dtype, oracle.nondeterminism.undefined(key))
    rejection = standard.judge(expected.masked(actual), expected)
    if rejection and oracle.problem.is_gradient and is_inexact(actual):
        expected = replace(expected, ignored=default.kinks(expected))
        rejection = standard.judge(expected.masked(actual), expected)
    if not rejection:
        return None
    label = "" if standard.name == "default" else f" by {standard.name}"
    state = f"wrong{label}{rejection.reason and f': {rejection.reason}'}"
    precision = None
    if is_default and standard.advises and is_inexact(actual):
        precision = narrower_type(expected.masked(actual), expected)
    state += advice(precision) if precision else ""
    found = wrong_elements(oracle, key, actual, rejection.wrong, state)
    return replace(found, excess=rejection.excess, precision=precision)


def _judge_draws(oracle: Oracle, key: Key, actual: torch.Tensor) -> Discrepancy | None:
    if reason := unlike(actual, oracle.nondeterminism.samples(key), oracle.inputs):
        message = f"{oracle.label(key)} ({signature(actual)}) is random, but {reason}"
        return Discrepancy(message, key, torch.ones(actual.shape, dtype=torch.bool))
    return None


def _error_map(actual: torch.Tensor, expected: torch.Tensor) -> ErrorMap | None:
    if not (is_inexact(actual) and 1 < actual.numel() <= _MOST_MAPPED):
        return None
    return map_errors(widen(actual).numpy(force=True), widen(expected).numpy(force=True))


def _spell(element: torch.Tensor) -> str:
    """With enough digits to tell it from its neighbours."""
    if element.dtype == torch.bool and (byte := int(element.view(torch.uint8))) > 1:
        return f"the byte {byte:#x}"
    if element.dtype == PACKED:
        return f"the byte {int(element.view(torch.uint8)):#x}"
    value = element.item()
    if element.is_floating_point() and element.itemsize < 8:
        return f"{value:.{9 if element.itemsize == 4 else 5}g}"
    return str(value)
