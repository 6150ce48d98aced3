"""A few NaN, infinities and signed zeros among ordinary data come out as the reference's do."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch

from trueport.check.reference.answer import Outputs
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
            found = _unexcused(trial, call, slots)
        if not found and not values[0] and not oracle.trace.selections:  # -0 and 0 are a tie
            found, cause = _wrong_signs(trial, call), "zero"
        if found:
            if not trial.relapses():
                trial.report("special-values", f"{when}, {found.message}", found, cause)
            return


def _unexcused(trial: Trial, call: Call, slots: list[int]) -> Discrepancy | None:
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
    remaining = trial.judge(call.oracle, outputs)
    for group in dict.fromkeys([tuple(slots), *((slot,) for slot in slots)]):
        if remaining and (skipped := _skipped(trial, call, group)):
            for key, where in skipped.items():
                outputs[key] = patched(outputs[key], where, call.oracle.outputs[key])
            remaining = trial.judge(call.oracle, outputs)
    return remaining and call.locate(remaining)


def _skipped(trial: Trial, call: Call, group: Sequence[int]) -> Outputs:
    """The elements in which the kernel rightly ignores the special values of these tensors.

    The reference multiplies what is masked out by zero, which spreads NaN. A kernel may skip it.
    """

    def with_others(make: Callable[..., torch.Tensor]) -> list[torch.Tensor]:
        pairs = enumerate(zip(trial.oracle.inputs, call.oracle.inputs, strict=True))
        return [make(usual, special) if at in group else special for at, (usual, special) in pairs]

    def large(sign: int, usual: torch.Tensor, special: torch.Tensor) -> torch.Tensor:
        size = 4 * widen(usual).abs().nan_to_num(0, 0, 0).max() + 1
        return patched(usual, differing(usual, special), (sign * size).expand(usual.shape))

    with tolerating("a run of the reference with finite stand-ins for special values"):
        plain = trial.ask(trial.problem, with_others(lambda usual, _: usual))
        above, below = (plain.again(with_others(partial(large, sign))) for sign in (1, -1))
        skipped, outputs = {}, dict(plain.outputs)
        for key, actual in call.outputs.items():
            reached = differing(above[key], outputs[key]) | differing(below[key], outputs[key])
            lost = ~widen(call.oracle.outputs[key]).isfinite()
            skipped[key] = lost & ~reached & widen(actual).isfinite()
            outputs[key] = patched(outputs[key], skipped[key], actual)
        if any(each.any() for each in skipped.values()) and not trial.judge(plain, outputs):
            return skipped
    return {}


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
