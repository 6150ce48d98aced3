"""A second call with new data in the same shapes is right, and leaves the first result alone."""

from dataclasses import replace

import torch

from trueport.check.messages import SECOND_DRAW
from trueport.check.reference.answer import Key
from trueport.check.reference.nondeterminism import too_alike
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.call import Call
from trueport.check.trial.compare import wrong_elements
from trueport.check.trial.trial import Trial
from trueport.tensors.host import dense, differing, fill, is_inexact, same_bytes, widen

REFILLED = "with new data in the tensors of an earlier call"


def examine(trial: Trial) -> None:
    if not trial.can_vary():
        return
    # Before the reference runs again, since that may be the kernel itself.
    first, kept = trial.first, {key: _lasting_copy(trial, key) for key in trial.first.live}
    if (other := _other_answer(trial)) is None:
        return
    when = "in a second call with new data"
    second = trial.call(other, trial.poisoned(1), when)
    for key, before in kept.items():
        if not same_bytes(before, now := dense(first.live[key])):
            found = wrong_elements(trial.oracle, key, now, differing(before, now), "overwritten")
            message = f"a second call changes what the first gave: {found.message}"
            trial.blame("stateful", message, replace(found, expected=before), "overwrites")
            return
    if not (discrepancy := trial.compare(second)):
        _call_on_the_same_tensors(trial, second)
        _draw_twice(trial)
    elif not trial.finds_another_cause():
        trial.blame("stateful", f"{when}, {discrepancy.message}", discrepancy, SECOND_DRAW)


def _other_answer(trial: Trial) -> Oracle | None:
    """To new data. A common factor changes nothing in a quantized payload, so a curve may."""
    arguments, usual = trial.problem.arguments, trial.oracle.outputs
    other = trial.consult(arguments.draw(1))

    def unchanged(oracle: Oracle) -> int:
        return sum(
            same_bytes(each, usual[key]) for key, each in oracle.outputs.items() if key in usual
        )

    if other and unchanged(other) and not arguments.redraw:
        bent = trial.consult([*map(_bent, trial.oracle.inputs)])
        return bent if bent and unchanged(bent) < unchanged(other) else other
    return other


def _bent(tensor: torch.Tensor) -> torch.Tensor:
    """Signs, order, bounds and symmetry stay."""
    if not (is_inexact(tensor) and tensor.numel()):
        return tensor
    size = (values := widen(tensor)).abs().nan_to_num(0, 0, 0)
    return (values * (0.5 + 0.4 * size / size.max().clamp(min=1e-300))).to(tensor.dtype)


def _draw_twice(trial: Trial) -> None:
    """A generator that is seeded anew, or never advanced, passes every test of one draw."""
    oracle = trial.oracle
    if not oracle.draws_random_numbers or trial.is_explained:
        return
    first, second = trial.call(oracle), trial.call(oracle, replace(trial.setup, reseed=False))
    for key in first.outputs.keys() & second.outputs.keys():
        pair = first.outputs[key], second.outputs[key]
        if pair[0].shape != pair[1].shape or not oracle.nondeterminism.is_random(key):
            continue
        if excess := too_alike(*pair, oracle.nondeterminism.samples(key)):
            message = f"two calls in a row draw the same elements of {oracle.label(key)}: {excess}"
            trial.blame("stateful", message, None, "same draws")


def _lasting_copy(trial: Trial, key: Key) -> torch.Tensor:
    now, known = dense(trial.first.live[key]), trial.oracle.outputs[key]
    return known if same_bytes(now, known) else now.clone()


def _call_on_the_same_tensors(trial: Trial, earlier: Call) -> None:
    """A cache that goes by address or identity is stale once a buffer is filled again."""
    pairs = list(zip(earlier.operands, trial.oracle.inputs, strict=True))
    if earlier.reshaped or earlier.oracle.reshaped or any(a.shape != b.shape for a, b in pairs):
        return
    for operand, values in pairs:
        fill(operand.detach(), values)
    if discrepancy := trial.compare(trial.call(trial.oracle, when=REFILLED, placed=earlier.placed)):
        trial.blame("stateful", f"{REFILLED}, {discrepancy.message}", discrepancy)
