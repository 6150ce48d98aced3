"""The reference's answer, with all that can be found out about it."""

import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from trueport.check.problem import Problem
from trueport.check.reference.answer import Answer, Key, RefusedError
from trueport.check.reference.arithmetic import Arithmetic, arithmetic_of
from trueport.check.reference.nondeterminism import Nondeterminism
from trueport.check.reference.precision import Precision
from trueport.check.reference.rounding import Rounding
from trueport.check.reference.trace import Trace
from trueport.errors import describe
from trueport.tensors.host import patched


class Oracle(Answer):
    """The reference's answer, and further runs of it that are made only on demand.

    The parts refer back weakly: a cycle would keep large tensors alive until a collection.
    """

    def __init__(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ):
        self.has_relatives = has_relatives
        # The last output that each standard judged right; a kernel mostly repeats itself.
        self.accepted: dict[tuple[Key, str], torch.Tensor] = {}
        self._answer(problem, inputs)

    def _answer(self, problem: Problem, inputs: Sequence[torch.Tensor]) -> None:
        try:
            inputs = problem.amend(inputs) if problem.amend else inputs
        except (Exception, SystemExit) as error:
            raise RefusedError(describe(error)) from None
        super().__init__(problem, inputs)

    @cached_property
    def precision(self) -> Precision:
        return Precision(weakref.proxy(self), self.has_relatives)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(weakref.proxy(self), self.precision)

    @cached_property
    def nondeterminism(self) -> Nondeterminism:
        return Nondeterminism(weakref.proxy(self))

    @cached_property
    def trace(self) -> Trace:
        return Trace(weakref.proxy(self))


@dataclass(frozen=True)
class Expected:
    """What a standard judges an output against. The `ignored` elements read as zero."""

    oracle: Oracle
    key: Key
    dtype: torch.dtype  # of the output under test
    ignored: torch.Tensor | None = None
    precision: str | None = None  # in place of the problem's

    @cached_property
    def reference(self) -> torch.Tensor:
        """The reference's output at the case's own precision."""
        return self.masked(self.oracle.outputs[self.key].to(self.dtype))

    @cached_property
    def unrounded(self) -> torch.Tensor:
        """The same as it was returned, which may be in fp32."""
        return self.masked(self.oracle.outputs[self.key])

    @cached_property
    def precise(self) -> torch.Tensor:
        """The output of the fp64 run, or of the most precise one that the reference allows."""
        return self.masked(self.oracle.precision.precise(self.key))

    @property
    def position(self) -> int:
        return list(self.oracle.outputs).index(self.key)

    @property
    def allows_tf32(self) -> bool:
        return self.oracle.problem.allows_tf32 and self.dtype == torch.float32

    @property
    def arithmetic(self) -> Arithmetic:
        stated = self.precision or self.oracle.problem.precision
        return arithmetic_of(self.dtype, stated or ("tf32" if self.allows_tf32 else None))

    @property
    def alternatives(self) -> list[torch.Tensor]:
        """The reference's output when its ties in rounding fall otherwise."""
        return self.oracle.rounding.alternatives(self.key, self.arithmetic)

    def masked(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.ignored is None or not self.ignored.any():
            return tensor
        return patched(tensor, self.ignored, torch.zeros(tensor.shape))


# The results that a kernel fills as it likes, for its own backward pass. They differ by design, and
# so on any torch: `_linalg_det` factorises whichever of A and its transpose is handier.
_WORKSPACES = {
    "aten::_ctc_loss": {1},
    "aten::_embedding_bag": {1, 2, 3},
    "aten::_embedding_bag_forward_only": {1, 2, 3},
    "aten::embedding_bag": {1, 2, 3},
    "aten::_linalg_det": {1, 2},
    "aten::_linalg_slogdet": {2, 3},
    "aten::_linalg_solve_ex": {1, 2},
    "aten::log_sigmoid_forward": {1},
    "aten::mkldnn_rnn_layer": {3},
}

# Off the CPU, a norm of narrow inputs keeps its statistics in fp32, and has them in eval mode too.
_NORM = re.compile(
    r"aten::_?(native_(batch|group|layer)_norm|batch_norm_|fused_rms_norm)(?!.*back)"
)


def with_workspaces(problem: Problem) -> Problem:
    places = frozenset(_WORKSPACES.get(problem.subject.partition(".")[0], ()))
    destinations = [slot for slot, each in enumerate(problem.operands) if each.is_destination]
    slots = {slot for place, slot in enumerate(destinations) if place in places}
    operands = [replace(each, is_workspace=at in slots) for at, each in enumerate(problem.operands)]
    statistics = frozenset({1, 2} if _NORM.match(problem.subject) else ())
    return replace(problem, operands=operands, workspaces=places, statistics=statistics)
