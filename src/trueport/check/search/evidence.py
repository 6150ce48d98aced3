"""The trial of an input that a search has made up, where more evidence is needed to convict.

Among hundreds of odd inputs, some land just beyond any standard by chance.
"""

import math
from collections.abc import Sequence

import torch

from trueport.check.problem import Problem
from trueport.check.reference.answer import Key, Outputs, RefusedError
from trueport.check.reference.oracle import Expected, Oracle
from trueport.check.search.ways.draft import Draft
from trueport.check.standards import Standard
from trueport.check.standards.errors import unit_of
from trueport.check.trial.call import Setup
from trueport.check.trial.compare import Discrepancy, wrong_elements
from trueport.check.trial.trial import Trial
from trueport.tensors.host import differing, filled_like, is_inexact, same_bytes, signature, widen
from trueport.tensors.placement import POISONS

_MARGIN = 3  # times the error that the standard allows
_LONG = 1000  # terms
_ROOMY = 256  # its square is past the largest fp16
# Shares of an element's size. A fault of logic is far above the first on some input.
_SLIGHT, _NOTABLE, _GROSS, _NOTHING = 2.0**-10, 2.0**-14, 2.0**-8, 2.0**-22
_CANCELLED = 2.0**-18


class VariedTrial(Trial):
    is_suspicious = False  # an error was beyond the standard, but too weak to convict

    def adapt_to(self, draft: Draft, is_hasty: bool) -> None:
        """`is_hasty` says that a fault is proven, and the question is whether it shows here too."""
        variation, self._example, self.is_hasty = draft.variation, draft.example, is_hasty
        self.is_varied = True
        kinds = tuple(each.kind for each in variation.changes)
        self._is_magnified = any(each.startswith(("scale up", "offset")) for each in kinds)
        self._is_narrowed = any(each.value == "fp16" for each in variation.changes)
        self._is_retyped = "dtypes" in variation.ways
        # An error that is nothing beside the example's outputs, unless all is meant to be small.
        may_be_small = bool({"scale down", "edge", "value"}.intersection(kinds))
        self._negligible = 0 if may_be_small else _NOTHING * min(1, self._example.least_output)
        # The example is exact enough, so only a narrow dtype or a long sum can be about precision.
        is_long = not variation.ways and max(variation.sizes, default=0) > _LONG
        self.standard = Standard(advises=not is_hasty and (is_long or variation.ways == ["dtypes"]))
        is_shifted = any(each.shift for each in draft.layouts.values())
        self.setup = Setup(draft.layouts, hide_offset=not is_shifted)

    def ask(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ) -> Oracle:
        """The reference takes many inputs only to answer with NaN, or to overflow."""
        oracle = super().ask(problem, inputs, has_relatives)
        if oracle.reshaped.difference(self._example.answer.reshaped):
            raise RefusedError("a destination has another shape than its result")
        odd = [
            each
            for each in oracle.outputs.values()
            if not (self._example.has_odd_answer or is_finite(each))
        ]
        odd = [each for each in odd if problem.has_reference or not _holds_poison(each)]
        if odd and (any(widen(each).isnan().any() for each in odd) or all(map(is_finite, inputs))):
            raise RefusedError("its answer is not finite")
        return oracle

    def judge(
        self, oracle: Oracle, outputs: Outputs, standard: Standard | None = None
    ) -> Discrepancy | None:
        """The standard may run the reference dozens of times, so it sees only the open cases."""
        if self._is_retyped:
            outputs = {key: _as_wanted(oracle, key, each) for key, each in outputs.items()}
        if oracle.problem.is_gradient and self._negligible:
            outputs = {key: _without_residue(oracle, key, each) for key, each in outputs.items()}
        if self._are_plainly_right(oracle, outputs):
            return None
        if self._is_narrowed and _may_overflow(oracle, outputs):
            return None
        if self.is_hasty and (gross := _gross(oracle, outputs)):
            return gross
        found = super().judge(oracle, outputs, standard)
        is_weak = found and is_too_weak(found, self._negligible)
        if found and (is_weak or (self._is_magnified and _is_at_a_bend(oracle, found))):
            self.is_suspicious = True
            return None
        return found

    def _are_plainly_right(self, oracle: Oracle, outputs: Outputs) -> bool:
        for key, actual in outputs.items():
            if same_bytes(actual, wanted := oracle.outputs[key]):
                continue
            if not _are_comparable(actual, wanted):
                return False
            worst, unit = (
                float(_relative(actual, wanted, self._negligible).max()),
                _unit(oracle, key),
            )
            if not worst <= max(_SLIGHT, 2 * unit):
                return False
            self.is_suspicious |= worst > max(_NOTABLE, 2 * unit)
        return True


def is_finite(tensor: torch.Tensor) -> bool:
    if not is_inexact(tensor) or (tensor.itemsize > 1 and tensor.sum().isfinite()):
        return True
    return bool(widen(tensor).isfinite().all())


def _holds_poison(tensor: torch.Tensor) -> bool:
    """Then its NaN may be memory that was never written."""
    return not differing(tensor, filled_like(tensor, POISONS[0])).all()


def _as_wanted(oracle: Oracle, key: Key, actual: torch.Tensor) -> torch.Tensor:
    """A kernel may return a loss or a statistic in fp32, whatever dtype it is given."""
    wanted = oracle.outputs[key]
    is_reduced = any(each.dim() > actual.dim() for each in oracle.inputs)
    is_fixed = actual.dtype == torch.float32 and wanted.is_floating_point() and is_reduced
    return actual.to(wanted.dtype) if is_fixed else actual


def _without_residue(oracle: Oracle, key: Key, actual: torch.Tensor) -> torch.Tensor:
    """A gradient that vanishes may be a difference of other gradients times their arguments."""
    if not _are_comparable(actual, wanted := oracle.outputs[key]):
        return actual
    terms = (
        _usual(gradient) * _usual(each)
        for gradient in oracle.outputs.values()
        for each in oracle.inputs[: len(oracle.problem.operands)]
        if gradient is not wanted and each.shape == gradient.shape
    )
    scale = max(filter(math.isfinite, terms), default=0.0)
    has_vanished = _usual(wanted) <= _SLIGHT * min(1.0, scale)
    is_residue = has_vanished and _usual(widen(actual) - widen(wanted)) <= _CANCELLED * scale
    return wanted if is_residue else actual


def _usual(tensor: torch.Tensor) -> float:
    return float(widen(tensor).abs().double().mean())


def _may_overflow(oracle: Oracle, outputs: Outputs) -> bool:
    """Whether results are so large that a step before them may fairly exceed fp16."""
    odd = (oracle.outputs[key] for key, actual in outputs.items() if not is_finite(actual))
    return any(each.numel() and widen(each).abs().max() > _ROOMY for each in odd)


def _are_comparable(actual: torch.Tensor, wanted: torch.Tensor) -> bool:
    return is_inexact(actual) and actual.numel() > 0 and signature(actual) == signature(wanted)


def _unit(oracle: Oracle, key: Key) -> float:
    return unit_of(Expected(oracle, key, oracle.outputs[key].dtype))


def _relative(actual: torch.Tensor, wanted: torch.Tensor, allowed: float = 0.0) -> torch.Tensor:
    """Each error beyond the allowed, as a share of its element's size and the usual one."""
    sizes = (wanted := widen(wanted)).abs().nan_to_num_(0, 0, 0)
    return ((widen(actual) - wanted).abs() - allowed) / sizes.add_(sizes.mean() + 1e-300)


def is_too_weak(found: Discrepancy, negligible: float, slight: float = _SLIGHT) -> bool:
    """To convict. `negligible` is an absolute error, and `slight` a share of an element's size."""
    actual, expected, wrong = found.actual, found.expected, found.wrong
    if found.excess <= _MARGIN:
        return True
    if actual is None or expected is None or wrong is None or not is_inexact(actual):
        return False
    return bool((_relative(actual, expected, negligible) <= slight)[wrong].all())


def _is_at_a_bend(oracle: Oracle, found: Discrepancy) -> bool:
    """At large values an activation bends like a kink, and a coarse rounding can cross that."""
    if not oracle.problem.is_gradient or found.key is None or found.wrong is None:
        return False
    is_coarse = is_inexact(oracle.outputs[found.key]) and _unit(oracle, found.key) > _NOTABLE
    return is_coarse and math.isfinite(found.excess) and found.wrong.float().mean().item() < 0.25


def _gross(oracle: Oracle, outputs: Outputs) -> Discrepancy | None:
    """Far beyond both the dtype's rounding and the reference's own error."""
    for key, actual in outputs.items():
        wanted = oracle.outputs[key]
        if (
            _are_comparable(actual, wanted)
            and is_finite(wanted)
            and not oracle.draws_random_numbers
        ):
            own = float((widen(wanted) - widen(oracle.precision.precise(key))).abs().max())
            limit = max(_GROSS, 16 * _unit(oracle, key))
            if (wrong := ~(_relative(actual, wanted, 16 * own) <= limit)).any():
                return wrong_elements(oracle, key, actual, wrong)
    return None
