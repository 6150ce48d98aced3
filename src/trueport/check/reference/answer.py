"""One run of the reference, always on the host and on copies of the inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from trueport.backends.base import seed_host
from trueport.check.problem import Problem
from trueport.errors import describe, tolerating
from trueport.tensors.host import (
    dense,
    flatten,
    is_narrow,
    position_among,
    same_bytes,
    share_memory,
    shares_version,
    signature,
    snapshot,
    widen,
)
from trueport.torch_private import version_of

NOT_SAVED = "no answer is saved"  # the refusal of a reference that is only its saved answers

_NEAR = 0.1  # as a share of an output's norm


class Key(NamedTuple):
    """Names an output: a result, or an operand that the call writes."""

    is_operand: bool
    position: int


Outputs = dict[Key, torch.Tensor]


class RefusedError(Exception):
    """The reference raised an error."""


class MisfitError(Exception):
    """Results that cannot be paired with the reference's."""


def lacks_support(error: BaseException) -> bool:
    return isinstance(error, NotImplementedError) or "not implemented for" in str(error)


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()


def _is_near(other: torch.Tensor, usual: torch.Tensor) -> bool:
    finite = widen(usual).isfinite()
    other, usual = widen(other)[finite], widen(usual)[finite]
    return bool((other - usual).norm() <= _NEAR * usual.norm())


class Answer:
    """The reference's outputs for some inputs, and what it did to those."""

    def __init__(self, problem: Problem, inputs: Sequence[torch.Tensor]) -> None:
        self.problem = problem
        self.inputs: Sequence[torch.Tensor] = problem.sharing.agreeing(inputs)
        self.is_widened = False  # the host lacks the dtype, so the reference ran in fp32
        self._understood: dict[tuple[torch.dtype, ...], bool] = {}
        try:
            self._observe()
        except (Exception, SystemExit) as error:
            if problem.has_reference and lacks_support(error) and any(map(is_narrow, inputs)):
                self.is_widened = True
                with tolerating("a run of the reference in fp32", SystemExit):
                    self._observe()
                    return
            raise RefusedError(describe(error)) from None

    def _observe(self) -> None:
        problem, originals = self.problem, self._widened(self.inputs)
        operands = problem.sharing.copies(originals)
        places = list(map(_place, operands))
        versions = [version_of(tensor) for tensor in operands]
        seed_host(problem.seed)
        state = torch.get_rng_state()
        results = flatten(problem.reference(operands))
        self.draws_random_numbers = not same_bytes(state, torch.get_rng_state())

        pairs = list(enumerate(zip(operands, originals, strict=True)))
        self.bumped = {slot for slot, (now, _) in pairs if version_of(now) != versions[slot]}
        self.reshaped = {slot for slot, (now, _) in pairs if _place(now) != places[slot]}
        self.written = self.bumped | self.reshaped | problem.outputs
        self.written |= {
            slot
            for slot, (now, old) in pairs
            if slot not in self.written and not same_bytes(dense(now), old)
        }
        self.written |= problem.sharing.reach(self.written, originals)
        if not problem.has_reference:  # scratch is no output, and a backward pass may write none
            self.written = set() if problem.is_gradient else self.written - problem.scratch
        self.aliased = {
            slot for slot, (now, _) in pairs if any(share_memory(now, each) for each in results)
        }
        self.viewed = {
            slot
            for slot in self.aliased - self.written
            if any(shares_version(each, operands[slot]) for each in results)
        }
        self.results_share_memory = any(
            share_memory(one, other) for at, one in enumerate(results) for other in results[:at]
        )
        # An in-place operator returns the operand that it wrote, which is compared only once.
        self._echoes = [self._echo(result, operands) for result in results]
        self.outputs: Outputs = {
            key: operands[key.position] if self._is_own(key) else snapshot(tensor)
            for key, tensor in self.pair(results, operands).items()
        }

    def pair(self, results: Sequence[torch.Tensor], operands: Sequence[torch.Tensor]) -> Outputs:
        """Any call's outputs under the reference's keys.

        Whether a written operand is also returned is left to each side.
        """
        written = sorted(self.problem.outputs or self.written)
        outputs = {
            Key(True, slot): operands[slot]
            for slot in written
            if not self.problem.operands[slot].is_workspace
        }
        if self.problem.outputs:
            return outputs
        places = [place for place, echo in enumerate(self._echoes) if echo is None]
        if len(results) == len(self._echoes):
            fresh = [results[place] for place in places]
        else:
            fresh = [result for result in results if self._echo(result, operands) is None]
        if len(fresh) != len(places):
            got = ", ".join(map(signature, results)) or "nothing"
            count = len(self._echoes)
            raise MisfitError(f"returned {got} where the reference returns {count} result(s)")
        kept = (
            pair
            for pair in zip(places, fresh, strict=True)
            if pair[0] not in self.problem.workspaces
        )
        return {Key(False, place): result for place, result in kept} | outputs

    def copies_returned(
        self, results: Sequence[torch.Tensor], operands: Sequence[torch.Tensor]
    ) -> list[tuple[int, torch.Tensor]]:
        """Results that stand where the reference returns an operand, and are other tensors."""
        if self.problem.outputs or len(results) != len(self._echoes):
            return []
        return [
            (echo, result)
            for echo, result in zip(self._echoes, results, strict=True)
            if echo is not None and position_among(result, [operands[echo]]) is None
        ]

    def again(self, inputs: Sequence[torch.Tensor] | None = None, seed: int = 0) -> Outputs:
        """The outputs of another run. It raises whatever the reference raises."""
        originals = self._widened(self.inputs if inputs is None else inputs)
        if not self.problem.has_reference and not self._understands(originals):
            raise MisfitError("the kernel gives other results in these dtypes")
        return self._run(originals, seed)

    def _understands(self, inputs: Sequence[torch.Tensor]) -> bool:
        """A kernel that does not look at its dtypes takes any, and reads nonsense from them."""
        dtypes = tuple(each.dtype for each in inputs)
        if dtypes == tuple(each.dtype for each in self.inputs):
            return True
        if dtypes not in self._understood:
            pairs = zip(self.inputs, dtypes, strict=True)
            others = self._run([each.to(dtype) for each, dtype in pairs], 0)
            self._understood[dtypes] = all(_is_near(others[k], x) for k, x in self.outputs.items())
        return self._understood[dtypes]

    def _run(self, originals: Sequence[torch.Tensor], seed: int) -> Outputs:
        operands = self.problem.sharing.copies(originals)
        seed_host(self.problem.seed + seed)
        outputs = self.pair(flatten(self.problem.reference(operands)), operands)
        if any(outputs[key].shape != tensor.shape for key, tensor in self.outputs.items()):
            raise MisfitError("the shapes depend on the data")
        return {key: snapshot(tensor) for key, tensor in outputs.items()}

    @property
    def as_run(self) -> Sequence[torch.Tensor]:
        """The inputs in the dtypes that the reference takes."""
        return self._widened(self.inputs)

    def label(self, key: Key) -> str:
        if key.is_operand:
            return self.problem.operands[key.position].name
        if self.problem.result_names:
            return self.problem.result_names[key.position]
        return f"result {key.position}" if len(self._echoes) > 1 else "the result"

    def _is_own(self, key: Key) -> bool:
        return key.is_operand and key.position not in self.reshaped | self.problem.sharing.slots

    def _echo(self, result: torch.Tensor, operands: Sequence[Any]) -> int | None:
        slot = position_among(result, operands)
        return slot if slot in self.written else None

    def _widened(self, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        return [each.float() if self.is_widened and is_narrow(each) else each for each in inputs]
