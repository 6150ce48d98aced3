"""A second call with new data in the same shapes is right, and leaves the first result alone."""

from dataclasses import replace

from trueport.check.compare import wrong_elements
from trueport.check.messages import SECOND_DRAW
from trueport.check.oracle.expected import Oracle
from trueport.check.tensors import differing, same_bytes, snapshot
from trueport.check.trial import Trial


def examine(trial: Trial) -> None:
    if not trial.can_vary():
        return
    first, other = trial.first, trial.consult(trial.plan.draw(1))
    if other is None:
        return
    kept = {key: snapshot(tensor) for key, tensor in first.live.items()}
    when = "in a second call with new data"
    discrepancy = trial.compare(trial.call(other, when=when))
    for key, before in kept.items():
        if not same_bytes(before, now := snapshot(first.live[key])):
            found = wrong_elements(trial.oracle, key, now, differing(before, now), "overwritten")
            message = f"a second call changes what the first gave: {found.message}"
            trial.blame("stateful", message, replace(found, expected=before), "overwrites")
            return
    if discrepancy:
        trial.blame("stateful", f"{when}, {discrepancy.message}", discrepancy, SECOND_DRAW)
    elif not trial.oracle.reshaped and not first.reshaped:
        _call_on_the_same_tensors(trial, other)


def _call_on_the_same_tensors(trial: Trial, other: Oracle) -> None:
    """A cache that goes by address or identity is stale once a buffer is filled again."""
    if any(
        new.shape != old.shape for new, old in zip(other.inputs, trial.oracle.inputs, strict=True)
    ):
        return
    call = trial.call(trial.oracle)
    if relapse := trial.compare(call):
        trial.blame("stateful", f"when the first call is repeated, {relapse.message}", relapse)
        return
    for operand, values in zip(call.operands, other.inputs, strict=True):
        operand.detach().copy_(values)
    when = "with new data in the tensors of an earlier call"
    if discrepancy := trial.compare(trial.call(other, when=when, placed=call.placed)):
        trial.blame("stateful", f"{when}, {discrepancy.message}", discrepancy)
