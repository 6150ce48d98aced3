"""In place of the values probe, with no reference: the same call gives the same outputs again."""

import torch

from trueport.check.reference.arithmetic import arithmetic_of
from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy, wrong_elements
from trueport.check.trial.trial import Trial
from trueport.errors import tolerating
from trueport.tensors.host import differing, is_inexact, same_bytes, signature, widen


def examine(trial: Trial) -> None:
    message = "values were not compared: there is no reference"
    trial.report("unsupported", message, cause="no reference")
    if trial.is_explained:
        return
    when = "when the same call is repeated"
    again = trial.call(trial.oracle, when=when)
    if found := _drift(trial, again) or trial.compare(again) or trial.discrepancy:
        if not trial.finds_another_cause():
            trial.blame("stateful", f"{when}, {found.message}", found, "unrepeatable")
    elif not trial.is_brief and _ignores_its_inputs(trial):
        message = "the outputs stay the same when every float among the inputs is changed"
        trial.report("stateful", message, cause="unchanged")
    trial.has_judged = False  # or the report would count the values as compared


def _drift(trial: Trial, again: Call) -> Discrepancy | None:
    """More than another order of atomics explains, though both calls had the same seed.

    The standard would take it for the reference's own error, or for a random draw.
    """
    for key, now in again.outputs.items():
        before = trial.first.outputs.get(key, now)
        if signature(before) != signature(now) or same_bytes(before, now) or not is_inexact(now):
            continue
        old, new = (widen(each).nan_to_num(0, 0, 0) for each in (before, now))
        # A few sums may all be near zero by chance.
        size = max(float(old.norm()), trial.oracle.precision.input_scale)
        rounding = arithmetic_of(now.dtype, trial.problem.precision).step
        if (new - old).norm() > rounding**0.5 * size:
            changed = differing(before, now)
            return wrong_elements(trial.oracle, key, now, changed, "not as before")
    return None


def _ignores_its_inputs(trial: Trial) -> bool:
    """As a cached result does, which agrees with itself in every other test."""
    oracle, kept = trial.oracle, trial.problem.kept_weights
    inputs = [
        _reversed(each) if is_inexact(each) and slot not in kept else each
        for slot, each in enumerate(oracle.inputs)
    ]
    floats = [widen(x).view(-1).nan_to_num(0) for x in oracle.outputs.values() if is_inexact(x)]
    if all(map(same_bytes, inputs, oracle.inputs)) or all((x == x[:1]).all() for x in floats):
        return False
    with tolerating("a call with other data"):
        others = oracle.again(inputs)
        return all(same_bytes(each, others[key]) for key, each in oracle.outputs.items())
    return False


def _reversed(tensor: torch.Tensor) -> torch.Tensor:
    """Scaling alone would not change what is normalised."""
    return (0.7 * widen(tensor).view(-1).flip(0)).view(tensor.shape).to(tensor.dtype)
