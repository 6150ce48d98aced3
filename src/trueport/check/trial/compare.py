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
from trueport.check.trial.maps import map_elements, map_memory
from trueport.tensors.comparison import Rejection
from trueport.tensors.host import is_inexact, is_narrow, same_bytes, signature, was_widened, widen
from trueport.tensors.placement import Footprint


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
        }


def compare(oracle: Oracle, outputs: Outputs, standard: Standard) -> Discrepancy | None:
    """The first output that is wrong."""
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
        if not standard.is_plugin and oracle.nondeterminism.is_random(key):
            if reason := unlike(actual, oracle.nondeterminism.samples(key), oracle.inputs):
                message = f"{oracle.label(key)} ({signature(actual)}) is random, but {reason}"
                return Discrepancy(message, key, torch.ones(actual.shape, dtype=torch.bool))
        elif rejection := _judge(oracle, key, actual, standard):
            label = "" if standard.name == "default" else f" by {standard.name}"
            reason = rejection.reason and f": {rejection.reason}"
            found = wrong_elements(oracle, key, actual, rejection.wrong, f"wrong{label}{reason}")
            return replace(found, excess=rejection.excess)
        oracle.accepted[key, standard.name] = actual.clone()
    return None


def _judge(oracle: Oracle, key: Key, actual: torch.Tensor, standard: Standard) -> Rejection | None:
    expected = Expected(oracle, key, actual.dtype, oracle.nondeterminism.undefined(key))
    rejection = standard.judge(expected.masked(actual), expected)
    if rejection and oracle.problem.is_gradient and is_inexact(actual):
        expected = Expected(oracle, key, actual.dtype, default.kinks(expected))
        return standard.judge(expected.masked(actual), expected)
    return rejection


def _spell(element: torch.Tensor) -> str:
    """With enough digits to tell it from its neighbours."""
    if element.dtype == torch.bool and (byte := int(element.view(torch.uint8))) > 1:
        return f"the byte {byte:#x}"
    value = element.item()
    if element.is_floating_point() and element.itemsize < 8:
        return f"{value:.{9 if element.itemsize == 4 else 5}g}"
    return str(value)


def describe_pattern(
    wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor
) -> str | None:
    """Where the wrong elements lie and what they hold, which often names the bug."""
    place = _place(wrong)
    content = _content(widen(actual)[wrong], widen(expected)[wrong])
    return "; ".join(filter(None, (place, content))) or None


def _place(wrong: torch.Tensor) -> str | None:
    """A few elements of a faulty stretch may be right by luck, so nine in ten are enough."""
    if wrong.numel() < 2:
        return None
    if wrong.all():
        return "every element"
    shape = wrong.shape
    for axis in reversed(range(len(shape))):
        lines = wrong.movedim(axis, -1).reshape(-1, shape[axis])
        if len(lines) > 1 and (part := _part(lines)):
            if axis == len(shape) - 1:
                return f"{part} of every row"
            return (
                f"{part} of the {shape[axis]} {'rows' if len(shape) == 2 else f'along axis {axis}'}"
            )
    part = _part(wrong.reshape(1, -1))
    return part and f"{part} of the {wrong.numel():,} elements"


def _part(lines: torch.Tensor) -> str | None:
    """Which columns are wrong in all lines."""
    length, hit = lines.shape[1], lines.any(0).nonzero().view(-1)
    first, last = int(hit[0]), int(hit[-1])
    found = int(lines.sum()) / len(lines)
    if last - first + 1 < length and found >= 0.9 * (last - first + 1) - 0.1:
        count = last - first + 1
        if last == length - 1:
            if first == 1 and count > 1:
                return "all but the first"
            return "the last" if count == 1 else f"the last {count:,}"
        if first == 0:
            return "the first" if count == 1 else f"the first {count:,}"
        return f"positions {first:,} to {last:,}" if count > 1 else None
    steps = hit.diff().unique()
    step = int(steps[0]) if len(steps) == 1 and len(hit) > 2 else 0
    if step > 1 and first < step and last + step >= length and found >= 0.9 * len(hit):
        return f"one in every {step:,}, from position {first},"
    return None


def _content(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if len(actual) < 3 or actual.is_complex():
        return None
    if actual.isnan().all():
        return "they are all NaN"
    if (actual == actual[0]).all():
        return f"they are all {float(actual[0]):g}"
    if (expected == expected[0]).all():
        return None
    ratio, difference = actual / expected, actual - expected
    for change, neutral, words in (
        (ratio, 1, "they are {:.7g} times the right values"),
        (difference, 0, "they are all off by {:+.4g}"),
    ):
        if change.std() < 0.05 * (change.mean() - neutral).abs():
            return words.format(float(change.median()))
    return None
