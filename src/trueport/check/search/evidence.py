"""The trial of an input that a search has made up, where more evidence is needed to convict.

Among hundreds of odd inputs, some land just beyond any standard by chance.
"""

from collections.abc import Sequence

import torch

from trueport.check.problem import Problem
from trueport.check.reference.answer import Outputs, RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.standards import Standard
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.tensors.host import is_inexact, widen

_MARGIN = 3  # times the error that the standard allows
_SLIGHT = 2.0**-10  # of an output's size. Faults of logic are far above it on some input.


class VariedTrial(Trial):
    is_suspicious = False
    takes_nan = False  # the example's answer has one

    def ask(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ) -> Oracle:
        """The reference takes many inputs only to answer with NaN, or to overflow."""
        oracle = super().ask(problem, inputs, has_relatives)
        odd = [each for each in oracle.outputs.values() if not _is_finite(each)]
        if odd and not self.takes_nan:
            if any(widen(each).isnan().any() for each in odd) or all(map(_is_finite, inputs)):
                raise RefusedError("its answer is not finite")
        return oracle

    def judge(
        self, oracle: Oracle, outputs: Outputs, standard: Standard | None = None
    ) -> Discrepancy | None:
        found = super().judge(oracle, outputs, standard)
        if found and (found.excess <= _MARGIN or _is_slight(found)):
            self.is_suspicious = True
            return None
        return found


def _is_finite(tensor: torch.Tensor) -> bool:
    if not is_inexact(tensor) or (tensor.itemsize > 1 and tensor.sum().isfinite()):
        return True
    return bool(widen(tensor).isfinite().all())


def _is_slight(found: Discrepancy) -> bool:
    actual, expected, wrong = found.actual, found.expected, found.wrong
    if actual is None or expected is None or wrong is None or not is_inexact(actual):
        return False
    sizes = widen(expected).abs().nan_to_num(0, 0, 0)
    error = (widen(actual) - widen(expected)).abs()
    return bool((error <= _SLIGHT * (sizes + sizes.mean()))[wrong].all())
