"""Where the case asks for them, the gradients are the reference's."""

import re
from collections.abc import Sequence
from dataclasses import replace

import torch

from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform
from trueport.check.problem import Operand, Problem
from trueport.check.reference.answer import NOT_SAVED, Key, RefusedError, lacks_support
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.trial import Trial
from trueport.errors import describe
from trueport.tensors.host import Function, flatten, generator, is_inexact, same_bytes
from trueport.tensors.layouts import LAYOUTS

_UNCONNECTED = "no output is connected to the inputs by autograd"
_HAS_NONE = re.compile(f"NotImplementedError|not implemented|{_UNCONNECTED}|{NOT_SAVED}")


def examine(trial: Trial) -> None:
    oracle, given = trial.oracle, len(trial.problem.operands)
    slots = [
        slot
        for slot, operand in enumerate(trial.problem.operands)
        if operand.needs_gradient and is_inexact(oracle.inputs[slot])
    ]
    keys = [key for key, tensor in oracle.outputs.items() if is_inexact(tensor)]
    if not slots or not trial.can_vary():
        return
    problem = _backward_plan(trial, slots, keys)
    if (backward := _reference_gradients(trial, problem, bool(keys))) is None:
        return
    if not _same_path(trial):
        message = (
            "gradients were not compared: the kernel made other draws, or broke ties otherwise"
        )
        trial.report("unsupported", message, cause="other path")
        return
    upstream = {slot: backward.inputs[slot].shape for slot in range(given, len(problem.operands))}
    # What comes down from a transpose or a slice is not dense.
    for layout in (
        None,
        *(each for each in LAYOUTS if each.name.startswith(("gapped", "transposed"))),
    ):
        layouts = {
            slot: layout for slot, shape in upstream.items() if layout and layout.changes(shape)
        }
        if layout and not layouts:
            continue
        when = "in the backward pass" + (
            f", with the incoming gradient {layout.name}" if layout else ""
        )
        call = trial.call(backward, replace(trial.setup, layouts=layouts), when)
        if call.error and not layout and lacks_support(call.error):
            message = f"gradients were not compared: {describe(call.error)}"
            trial.report("unsupported", message, cause="kernel")
            trial.is_incomplete = True
            return
        if layout and call.error:
            message = f"refuses to run {when}: {describe(call.error)}"
            trial.report("unsupported", message, cause="layout")
        elif discrepancy := trial.compare(call):
            trial.report("wrong-gradient", f"{when}, {discrepancy.message}", discrepancy)
            return


def _reference_gradients(trial: Trial, problem: Problem, has_float_outputs: bool) -> Oracle | None:
    try:
        if has_float_outputs:
            return trial.ask(problem, problem.arguments.draw(0))
    except RefusedError as error:
        if not _HAS_NONE.search(str(error)):
            message = f"gradients were not compared: the reference's backward pass raised {error}"
            trial.report("unsupported", message, cause="gradients", severity="warning")
            return None
    message = "gradients were not compared: the reference has none"
    trial.report("unsupported", message, cause="gradients")
    return None


def _same_path(trial: Trial) -> bool:
    """Another random draw, or another choice among ties, has another gradient."""
    oracle, outputs = trial.oracle, trial.first.outputs
    differing = [key for key in outputs if not same_bytes(outputs[key], oracle.outputs[key])]
    return all(
        is_inexact(outputs[key]) and not oracle.nondeterminism.is_random(key) for key in differing
    )


def _backward_plan(trial: Trial, slots: list[int], keys: list[Key]) -> Problem:
    """The backward pass as an operator of its own: operands and upstream in, gradients out."""
    problem, oracle, given = trial.problem, trial.oracle, len(trial.problem.operands)

    def draw(number: int) -> list[torch.Tensor]:
        # Not all ones: under those a softmax, right or wrong, has no gradient.
        random, like = generator(problem.seed, number), [trial.first.outputs[key] for key in keys]
        upstream = [draw_tensor(each.shape, each.dtype, Uniform(-1, 1), random) for each in like]
        return [*(problem.arguments.draw(number) if number else oracle.inputs), *upstream]

    def backward_of(function: Function) -> Function:
        def run(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            operands = [tensor.detach() for tensor in tensors[:given]]
            leaves = [operands[slot].requires_grad_() for slot in slots]
            for slot in oracle.written | problem.contract.writes:  # a leaf cannot be written
                operands[slot] = operands[slot].clone()
            outputs = oracle.pair(flatten(function(operands)), operands)
            pairs = [
                (outputs[key], upstream)
                for key, upstream in zip(keys, tensors[given:], strict=True)
                if outputs[key].requires_grad
            ]
            if not pairs:
                raise RuntimeError(_UNCONNECTED)
            ends, upstreams = zip(*pairs, strict=True)
            return list(torch.autograd.grad(ends, leaves, upstreams, materialize_grads=True))

        return run

    incoming = Operand("the incoming gradient", "the incoming gradient")
    return replace(
        problem,
        operands=[*problem.operands, *[incoming] * len(keys)],
        arguments=replace(problem.arguments, tensors=draw(0), redraw=draw),
        reference=backward_of(problem.reference),
        kernel=backward_of(trial.kernel_for(oracle)),
        outputs=frozenset(),
        result_names=[f"the gradient of {problem.operands[slot].name}" for slot in slots],
        workspaces=frozenset(),
        is_gradient=True,
    )
