"""A few NaN, infinities and signed zeros among ordinary data come out as the reference's do."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import torch

from trueport.check.reference.answer import Key, Outputs
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy, wrong_elements
from trueport.check.trial.trial import Trial
from trueport.errors import tolerating
from trueport.tensors.host import differing, generator, is_inexact, patched, widen

# Apart, because one NaN in a sum would hide what becomes of the others.
_SETS = {
    "NaN": (math.nan,),
    "infinity": (math.inf,),
    "negative infinity": (-math.inf,),
    "zeros of both signs": (-0.0, 0.0),
}
_MOST_SUBSETS = 16

Place = tuple[int, int]  # a slot, and a position in that tensor


def examine(trial: Trial) -> None:
    slots = [
        slot
        for slot, tensor in enumerate(trial.oracle.inputs)
        if is_inexact(tensor) and tensor.numel() and not trial.problem.operands[slot].is_destination
    ]
    if not slots or trial.oracle.draws_random_numbers or not trial.can_vary():
        return
    if trial.oracle.trace.calls_lapack:
        return
    for name, values in _SETS.items():
        oracle = trial.consult(_planted(trial, slots, values))
        if oracle is None:
            continue
        when = f"with {name} among the inputs"
        call = trial.call(oracle, when=when)
        found, cause = trial.compare(call), ""
        if found and found.wrong is not None and values[0]:
            found = _unexcused(trial, call)
        if not found and not values[0] and not oracle.trace.selections:  # -0 and 0 are a tie
            found, cause = _wrong_signs(trial, call), "zero"
        if found:
            if not trial.relapses():
                trial.report("special-values", f"{when}, {found.message}", found, cause)
            return


def _unexcused(trial: Trial, call: Call) -> Discrepancy | None:
    """What is still wrong once the differences that hide nothing are left out."""
    outputs = dict(call.outputs)
    for key, actual in call.outputs.items():
        if is_inexact(actual):
            got, wanted = widen(actual), widen(call.oracle.outputs[key])
            # PyTorch's gelu makes NaN of infinity. A kernel that does better still shows it.
            excused = got.isinf() & wanted.isnan()
            if wanted.isnan().any():  # infinities meet, and the order of a sum decides where
                excused |= got.isnan() & wanted.isinf()
            outputs[key] = patched(actual, excused, call.oracle.outputs[key])
    if remaining := trial.judge(call.oracle, outputs):
        with tolerating("runs of the reference with only some of the special values"):
            for key, skipped in _skipped(trial, call):
                outputs[key] = patched(outputs[key], skipped, call.oracle.outputs[key])
            remaining = trial.judge(call.oracle, outputs)
    return remaining and call.locate(remaining)


def _skipped(trial: Trial, call: Call) -> Iterator[tuple[Key, torch.Tensor]]:
    """Elements that are right for those of the special values on which they depend.

    The reference multiplies what is masked out by zero, which spreads NaN. A kernel may skip it.
    """
    usual, special = trial.oracle.inputs, call.oracle.inputs
    places = [
        (slot, int(at))
        for slot, pair in enumerate(zip(usual, special, strict=True))
        for at in differing(*pair).view(-1).nonzero()
    ]
    reaches = [_reach(trial.oracle, place) for place in places]
    for key, actual in call.outputs.items():
        finite = widen(actual).isfinite() & ~widen(call.oracle.outputs[key]).isfinite()
        if not finite.any():
            continue
        reached = torch.stack([each[key] for each in reaches], -1)
        for chosen in reached[finite].unique(dim=0)[:_MOST_SUBSETS]:
            some = {(slot, at): special[slot].view(-1)[at] for slot, at in compress(places, chosen)}
            oracle = trial.ask(trial.problem, _with(usual, some))
            where = finite & (reached == chosen).all(-1) & widen(oracle.outputs[key]).isfinite()
            ours = oracle.outputs | {key: patched(oracle.outputs[key], where, actual)}
            if not trial.judge(oracle, ours):
                yield key, where


def _reach(oracle: Oracle, place: Place) -> Outputs:
    """The elements that notice a large value at one place in the inputs."""
    large = 4 * widen(oracle.inputs[place[0]]).abs().nan_to_num(0, 0, 0).max() + 1
    above, below = (oracle.again(_with(oracle.inputs, {place: each})) for each in (large, -large))
    return {
        key: differing(above[key], usual) | differing(below[key], usual)
        for key, usual in oracle.outputs.items()
    }


def _with(inputs: Sequence[torch.Tensor], values: dict[Place, torch.Tensor]) -> list[torch.Tensor]:
    changed = [each.clone() for each in inputs]
    for (slot, at), value in values.items():
        changed[slot].view(-1)[at] = value
    return changed


def _planted(trial: Trial, slots: list[int], values: tuple[float, ...]) -> list[torch.Tensor]:
    """The first element of every tensor, so that two meet; the last of one; and some between."""
    inputs, random = list(trial.oracle.inputs), generator(trial.problem.seed)
    for slot in slots:
        inputs[slot] = inputs[slot].clone()
        flat = inputs[slot].view(-1)
        places = [0, *random.integers(len(flat), size=2)]
        if slot == slots[0]:
            places.append(len(flat) - 1)
        for turn, place in enumerate(places[: max(1, len(flat) // 2)]):
            flat[place] = values[turn % len(values)]
    return inputs


def _wrong_signs(trial: Trial, call: Call) -> Discrepancy | None:
    """A zero's sign counts only where tiny inputs give the same sign; relu(-0) may have either."""
    for key, actual in call.outputs.items():
        if not actual.is_floating_point():
            continue
        got, wanted = widen(actual), widen(call.oracle.outputs[key])
        flipped = (got == 0) & (wanted == 0) & (got.signbit() != wanted.signbit())
        if not flipped.any():
            continue
        nearby = trial.consult(without_zeros(call.oracle))
        if nearby and key in nearby.outputs and nearby.outputs[key].shape == actual.shape:
            limit = widen(nearby.outputs[key])
            flipped &= (limit != 0) & (limit.signbit() == wanted.signbit())
            if flipped.any():
                return wrong_elements(call.oracle, key, actual, flipped, "zero with the wrong sign")
    return None


def without_zeros(oracle: Oracle) -> list[torch.Tensor]:
    """Its inputs, with a tiny number of the same sign for each zero."""
    inputs = list(oracle.inputs)
    for slot, (operand, tensor) in enumerate(zip(oracle.problem.operands, inputs, strict=True)):
        if tensor.is_floating_point() and not operand.is_destination:
            wide, tiny = widen(tensor), torch.finfo(tensor.dtype).tiny
            near = wide.where(wide != 0, torch.full_like(wide, tiny).copysign(wide))
            inputs[slot] = near.to(tensor.dtype)
    return inputs
