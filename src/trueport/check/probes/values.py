"""Every result and every written argument has the reference's shape, dtype and values."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from trueport.check.reference.answer import Outputs
from trueport.check.reference.arithmetic import FP32, arithmetic_of
from trueport.check.reference.oracle import Oracle
from trueport.check.standards import Standard
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.errors import tolerating
from trueport.tensors.host import differing, is_inexact, widen

_FEW = 16  # elements, which may all be near zero by chance
_ROUGH = 0.2
_LONG_SUM = 64  # terms
_LONG_AXIS = 8
_ORDERED = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
)


def examine(trial: Trial) -> None:
    if trial.is_explained:
        return
    trial.has_judged = True
    if discrepancy := trial.discrepancy:
        discrepancy = with_checked_advice(trial, trial.oracle, discrepancy)
        code = "wrong-metadata" if discrepancy.wrong is None else "wrong-values"
        trial.blame(code, discrepancy.message + _remark(trial, discrepancy), discrepancy)
    elif trial.standard.name == "default":
        if not trial.is_brief:
            _doubt_the_reference(trial)
        if found := wrong_when_arranged(trial, trial.oracle, trial.problem.precision):
            trial.blame_variation("wrong-values", *found)
    elif (doubt := trial.compare(trial.first, Standard())) and doubt.wrong is not None:
        message = f"{trial.standard.name} passes it, but by trueport's standard {doubt.message}"
        trial.report("loose-standard", message, doubt)


def with_checked_advice(trial: Trial, oracle: Oracle, found: Discrepancy) -> Discrepancy:
    """A dropped term can look like the rounding of a narrow type, but not on thinned data."""
    if found.precision and (plainer := wrong_when_arranged(trial, oracle, found.precision)):
        return replace(found.without_advice(), excess=max(found.excess, plainer[1].excess))
    return found


def wrong_when_arranged(
    trial: Trial, oracle: Oracle, precision: str | None
) -> tuple[str, Discrepancy] | None:
    """The oracle may be that of the backward pass."""
    for arranged, when in _arrangements(trial, oracle, precision):
        if found := trial.compare(trial.call(arranged, when=when)):
            return when, found
    return None


def _doubt_the_reference(trial: Trial) -> None:
    """A kernel may err as much as the reference does, which is no test if that is a great deal."""
    oracle = trial.oracle
    for key, _ in list(oracle.accepted):
        plain = oracle.outputs[key]
        if not is_inexact(plain) or plain.numel() < _FEW:
            continue
        plain, precise = widen(plain), widen(oracle.precision.precise(key))
        if _apart(plain, precise) <= _ROUGH or oracle.nondeterminism.is_random(key):
            continue
        defined = ~oracle.nondeterminism.undefined(key)
        if _ROUGH < (off := _apart(plain[defined], precise[defined])) < math.inf:
            message = f"the reference is {off:.0%} off its own fp64 run in {oracle.label(key)}"
            trial.report("rough-reference", f"{message}, so a kernel may be too")


def _apart(plain: torch.Tensor, precise: torch.Tensor) -> float:
    return float((plain - precise).norm() / plain.norm())


def _remark(trial: Trial, discrepancy: Discrepancy) -> str:
    key, wrong = discrepancy.key, discrepancy.wrong
    if wrong is None:
        return ""
    if trial.standard.name != "default" and not trial.compare(trial.first, Standard()):
        return "; rounding explains this, and --standard default passes it"
    if _is_off_by_one(trial, discrepancy):
        return ", each by 1. If they are rounded floats, --standard stand_quantize allows that"
    if key and key.is_operand and key.position not in trial.oracle.reshaped:
        changed = differing(trial.first.outputs[key], trial.oracle.inputs[key.position])
        return "" if changed[wrong].any() else "; the old values are still there"
    return ""


def _is_off_by_one(trial: Trial, found: Discrepancy) -> bool:
    if found.actual is None or found.expected is None or is_inexact(found.actual):
        return False
    apart = (widen(found.actual) - widen(found.expected)).abs()
    is_rare = 0 < apart.mean() < 0.01
    return bool(is_rare and apart.max() == 1 and any(map(is_inexact, trial.oracle.inputs)))


def _arrangements(
    trial: Trial, oracle: Oracle, precision: str | None
) -> Iterator[tuple[Oracle, str]]:
    """Data on which a reduction cannot be right by luck: the answer to each, and the words for it.

    Random data hides a dropped term in a long sum's rounding, lets the errors of a narrow total
    cancel, seldom has its maximum in the tail, and never has a row that is all negative.
    """
    problem, operands = replace(oracle.problem, precision=precision), oracle.problem.operands
    free = [at for at, each in enumerate(operands) if not each.is_destination]
    floats = [at for at in free if is_inexact(oracle.inputs[at])]
    slots = sorted(floats or free, key=lambda at: -oracle.inputs[at].numel())
    least = min((tensor.numel() for tensor in oracle.outputs.values()), default=0)
    if not slots or not least or not (floats or problem.arguments.is_drawn):
        return

    def consult(slot: int, tensor: torch.Tensor) -> Oracle | None:
        inputs = [*oracle.inputs[:slot], tensor, *oracle.inputs[slot + 1 :]]
        with tolerating("a run of the reference on arranged inputs"):
            return trial.ask(problem, inputs, has_relatives=False)
        return None

    whole, name = oracle.inputs[slots[0]], operands[slots[0]].name
    is_long = whole.numel() >= _LONG_SUM * least
    # The rounding of a narrow type hides a term even of a short sum.
    is_coarse = arithmetic_of(torch.float32, precision).step > FP32 and not trial.is_brief
    for slot in slots[: 3 if is_coarse else is_long] if floats else ():
        tensor, label = oracle.inputs[slot], operands[slot].name
        thinned = consult(slot, _outermost(tensor))
        if thinned and _is_linear(thinned, slot):
            yield thinned, f"with all but the outermost elements of {label} zero"
            may_stall = (
                tensor.itemsize == 2 and arithmetic_of(tensor.dtype, precision).total <= FP32
            )
            if is_long and may_stall and (positive := consult(slot, tensor.abs())):
                yield positive, f"with every element of {label} positive"
            return
    if problem.is_gradient or whole.numel() < 2 * least or not _only_selects(oracle, whole):
        return
    if problem.arguments.is_drawn or not _is_sorted(whole):
        for tensor, words in _extremes(whole):
            if arranged := consult(slots[0], tensor):
                yield arranged, f"with {words.format(name)}"


def _is_sorted(whole: torch.Tensor) -> bool:
    """Then it may have to be, as the boundaries of `bucketize` do."""
    return bool((whole.diff() >= 0).all())


def _outermost(whole: torch.Tensor) -> torch.Tensor:
    edges = whole.clone()
    edges[tuple(slice(1, -1) if size > 2 else slice(None) for size in whole.shape)] = 0
    return edges


def _extremes(whole: torch.Tensor) -> Iterator[tuple[torch.Tensor, str]]:
    """Every value stays within the range of those that were drawn."""
    for axis in (axis for axis, size in enumerate(whole.shape) if size >= _LONG_AXIS):
        low, high = whole.aminmax(dim=axis, keepdim=True)
        # The others move halfway to the middle, or the runner-up would pass for the extreme.
        halfway = torch.lerp(widen(whole), widen(whole).median(axis, keepdim=True).values, 0.5)
        levelled = halfway.to(whole.dtype).clamp(low, high).contiguous()
        for first, last, words in ((low, high, "largest"), (high, low, "smallest")):
            arranged = levelled.clone()
            arranged.narrow(axis, 0, 1).copy_(first)
            arranged.narrow(axis, -1, 1).copy_(last)
            yield arranged, f"the {words} elements of {{}} last along axis {axis}"
    negative, positive = whole[whole < 0], whole[whole > 0]
    for values, words in ((negative, "negative"), (positive, "positive")):
        if len(negative) and len(positive):
            repeated = values.repeat(-(-whole.numel() // len(values)))[: whole.numel()]
            yield repeated.view(whole.shape).clone(), f"every element of {{}} {words}"


def _only_selects(oracle: Oracle, whole: torch.Tensor) -> bool:
    """Whether the outputs are elements of the tensor, or indices. No order then adds rounding."""
    if whole.dtype not in _ORDERED or oracle.draws_random_numbers or whole.isnan().any():
        return False
    return all(
        not is_inexact(output) or all((whole == each).any() for each in output.view(-1)[:8])
        for output in oracle.outputs.values()
    )


def _is_linear(oracle: Oracle, slot: int) -> bool:
    """Only in a plain sum is zero sure to be a fair input, and one that adds no rounding."""

    def scaled(factor: int) -> Outputs:
        inputs = list(oracle.inputs)
        inputs[slot] = inputs[slot] * factor
        return {key: widen(tensor) for key, tensor in oracle.again(inputs).items()}

    with tolerating("a run of the reference on scaled inputs"):
        one, zero, negated = scaled(1), scaled(0), scaled(-1)
        return all(
            (one[key] + negated[key] - 2 * zero[key]).norm() < 0.05 * (one[key] - zero[key]).norm()
            for key in one
        )
    return False
