"""The backward pass as an operator of its own: operands and upstream in, gradients out."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform
from trueport.check.own_reference import OwnReference
from trueport.check.problem import Operand, Problem
from trueport.check.trial.trial import Trial
from trueport.tensors.host import Function, flatten, generator, is_inexact
from trueport.tensors.sharing import untracked
from trueport.torch_private import gradients_of

UNCONNECTED = "no output is connected to the inputs by autograd"


class UnconnectedError(RuntimeError):
    """The forward pass left nothing to differentiate."""


class Backward:
    """Gives the gradients of the operands at `slots`, from one upstream for each of `keys`."""

    def __init__(self, trial: Trial) -> None:
        # Not the trial, which keeps the kernel made here: a cycle would keep its tensors alive.
        self._problem, self._oracle, oracle = trial.problem, trial.oracle, trial.oracle
        self._kernel, self._outputs = trial.kernel_for(oracle), trial.first.outputs
        self.slots = [
            slot
            for slot, operand in enumerate(trial.problem.operands)
            if operand.needs_gradient and is_inexact(oracle.inputs[slot])
        ]
        self.keys = [key for key, tensor in oracle.outputs.items() if is_inexact(tensor)]
        self.has_begun = False  # the latest run got past its forward pass
        self.connected = self.keys  # those that autograd followed in the latest run

    def problem(self) -> Problem:
        problem = self._problem
        incoming = Operand("the incoming gradient", "the incoming gradient")
        if isinstance(own := problem.reference, OwnReference):  # autograd cannot follow its copies
            reference: Function = replace(own, function=self.of(own.function, problem.scratch))
        else:
            reference = self.of(problem.reference)
        added = range(len(problem.operands), len(problem.operands) + len(self.keys))
        return replace(
            problem,
            scratch=problem.scratch.union(added if problem.overwrites_incoming else ()),
            operands=[*problem.operands, *[incoming] * len(self.keys)],
            arguments=replace(problem.arguments, tensors=self._draw(0), redraw=self._draw),
            reference=reference,
            kernel=self.of(self._kernel, problem.scratch),
            outputs=frozenset(),
            result_names=[f"the gradient of {problem.operands[slot].name}" for slot in self.slots],
            workspaces=frozenset(),
            is_gradient=True,
        )

    def of(self, function: Function, scratch: frozenset[int] = frozenset()) -> Function:
        problem, oracle = self._problem, self._oracle
        given, written = len(problem.operands), oracle.written | problem.contract.writes

        def run(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            self.has_begun = False
            operands = [tensor.detach() for tensor in tensors[:given]]
            leaves = [operands[slot].requires_grad_() for slot in self.slots]
            # A leaf cannot be written. Scratch stays where it is, between its guards.
            for slot in written:
                operands[slot] = operands[slot].clone()
            for slot in scratch.intersection(self.slots) - written:
                operands[slot] = untracked(operands[slot]).copy_(operands[slot])
            operands = problem.sharing.joined(operands)
            outputs = oracle.pair(flatten(function(operands)), operands)
            self.connected = [key for key in self.keys if outputs[key].requires_grad]
            if not self.connected:
                raise UnconnectedError(UNCONNECTED)
            self.has_begun = True
            ends = [outputs[key] for key in self.connected]
            upstreams = [tensors[given + self.keys.index(key)] for key in self.connected]
            return gradients_of(ends, leaves, upstreams)

        return run

    def _draw(self, number: int) -> list[torch.Tensor]:
        # Not all ones: under those a softmax, right or wrong, has no gradient.
        random = generator(self._problem.seed, number)
        like = [self._outputs[key] for key in self.keys]
        upstream = [draw_tensor(each.shape, each.dtype, Uniform(-1, 1), random) for each in like]
        inputs = self._problem.arguments.draw(number) if number else self._oracle.inputs
        return [*inputs, *upstream]
