"""An ATK comparer plugin as a standard."""

import torch

from trueport.cases.model import Case
from trueport.cases.plugins.configs import CaseConfig
from trueport.cases.plugins.loader import Registered
from trueport.check.oracle.expected import Expected
from trueport.check.standards.base import Judge, Rejection, parts, same_special
from trueport.check.tensors import differing, patched
from trueport.errors import InputError


def build(plugin: Registered, case: Case) -> Judge:
    def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
        file = f"output_{list(expected.oracle.outputs).index(expected.key)}.pt"
        sides = actual, expected.unrounded
        # The probes plant NaN and infinity, which few comparers expect. Those in place read as 0.
        got, wanted = map(parts, sides)
        agreed = (~got.isfinite() & same_special(got, wanted)).all(-1)
        local, remote = (patched(each, agreed, torch.zeros(each.shape)) for each in sides)
        try:
            with plugin.running():
                verdict = plugin.kind(CaseConfig.of(case)).compute_accuracy_result(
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
