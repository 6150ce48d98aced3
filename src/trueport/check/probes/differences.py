"""A part of the gradients probe: with no reference, a gradient is held to finite differences.

A difference is believed only where it is sharp: where neither the outputs nor the gradient bend
much within the step, and no longer step sides with the gradient. So a kink, a narrow type or a
rounding inside the kernel can leave the question open, but convicts nobody.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch

from trueport.check.messages import Stage
from trueport.check.reference.answer import Key
from trueport.check.reference.arithmetic import arithmetic_of
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.backward import Backward
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.errors import tolerating
from trueport.tensors.host import dtype_name, generator, is_inexact, signature, widen

# Relative to each element. The long ones are no multiples of each other, as a period might be.
_STEPS = [2.0**-bits for bits in (18, 14, 10, 7.7, 6, 4.3, 3)]
_LEAST_FAULT = 0.01  # as a share of the gradient
_MARGIN = 3  # times the doubt
_SHORT_STEPS = 3
_RANDOM_DIRECTIONS = 3
_DUST = 1e-4


@dataclass(frozen=True)
class Direction:
    slot: int
    key: Key  # of that operand's gradient
    shares: torch.Tensor  # of a step, for each element
    order: int  # of the norm by which errors add up: at random they cancel, and uphill they do not

    def total(self, errors: torch.Tensor) -> float:
        return float(errors.norm(self.order))


@dataclass(frozen=True)
class Slope:
    """Of the outputs' sum under the incoming gradient, in one direction."""

    step: float
    measured: float
    claimed: float
    size: float  # of the measured terms, which may cancel
    doubt: float  # what bends and rounding in the outputs can explain

    @property
    def error(self) -> float:
        return self.measured - self.claimed

    def doubt_at(self, step: float) -> float:
        """One output can be straight by luck. Noise falls with a longer step, and bends grow."""
        return self.doubt * min(step / self.step, self.step / step)


def first_wrong(trial: Trial, backward: Backward, oracle: Oracle) -> Discrepancy | None:
    """`oracle` is that of the backward pass."""
    differences = Differences(trial, backward, oracle)
    for position, slot in enumerate(backward.slots):
        key = Key(False, position)
        gradient, label = oracle.outputs[key], oracle.label(key)
        if slope := differences.contradiction(slot, key):
            kind = dtype_name(differences.inputs[slot].dtype)
            message = (
                f"{label} ({signature(gradient)}) gives the kernel's own outputs a slope of "
                f"{slope.claimed:.4g}, and finite differences in {kind} give {slope.measured:.4g}"
            )
            return Discrepancy(message, actual=gradient)
        if trial.is_brief or not gradient.numel():
            continue
        if not widen(gradient).isfinite().all():
            message = f"{label} was not compared where it is NaN or infinite"
            trial.report("unsupported", message, cause="gradients", severity="warning")
        elif slot not in differences.confirmed:
            message = f"{label} was not compared: finite differences are too rough here"
            trial.report("unsupported", message, cause="gradients")
    return None


class Differences:
    """All in fp64 if the kernel takes that, and otherwise in its own dtypes."""

    def __init__(self, trial: Trial, backward: Backward, oracle: Oracle) -> None:
        self._trial, self._oracle, self._given = trial, oracle, len(trial.problem.operands)
        self.confirmed: set[int] = set()  # slots whose gradient some difference has agreed with
        incoming = dict(zip(backward.keys, oracle.inputs[self._given :], strict=True))
        self._incoming = {key: widen(incoming[key]) for key in backward.connected}
        roundings = (arithmetic_of(x.dtype, trial.problem.precision).step for x in oracle.inputs)
        self._tolerance = max(_LEAST_FAULT, 16 * max(roundings))
        self.inputs, self._outputs = oracle.inputs, trial.oracle.outputs
        self._gradients = oracle.outputs
        trial.send(Stage("the kernel, in fp64"))
        with tolerating("a run of the kernel in fp64"):
            wide = [widen(each) if is_inexact(each) else each for each in oracle.inputs]
            answers = trial.oracle.again(wide[: self._given]), oracle.again(wide)
            self.inputs, (self._outputs, self._gradients) = wide, answers

    def contradiction(self, slot: int, key: Key) -> Slope | None:
        found = (self._along(direction) for direction in self._directions(slot, key))
        return next(filter(None, found), None)

    def _directions(self, slot: int, key: Key) -> Iterator[Direction]:
        """Uphill, where a wrong factor outgrows the noise; at random, where a lost part shows."""
        uphill = (widen(self._gradients[key]).conj() * _scales(self.inputs[slot])).real
        finite = uphill.isfinite()
        random = generator(self._trial.problem.seed, slot, 1)  # not as the incoming gradient's
        if not self._trial.is_brief:
            yield Direction(slot, key, torch.where(uphill < 0, -1.0, 1.0) * finite, order=1)
        for _ in range(1 if self._trial.is_brief else _RANDOM_DIRECTIONS):
            shares = torch.from_numpy(random.uniform(-1, 1, tuple(uphill.shape)))
            yield Direction(slot, key, shares * finite, order=2)

    def _along(self, direction: Direction) -> Slope | None:
        slopes = []
        for slope in self._slopes(direction):
            if abs(slope.error) <= self._tolerance * slope.size:
                self.confirmed.add(direction.slot)
                return None
            slopes.append(slope)
        # Long steps only second a short one: they pass over jumps, which add up to a slope.
        for at, slope in enumerate(slopes[:_SHORT_STEPS]):
            doubt = max(other.doubt_at(slope.step) for other in slopes[: at + 2])
            excess = abs(slope.error) - (self._tolerance + slope.step) * slope.size
            if (
                _MARGIN * doubt + self._dust(direction.slot) < min(slope.size, excess)
                and _is_seconded(slope, slopes[at + 1 :])
                and _MARGIN * self._unsteadiness(direction, slope.step) < excess
            ):
                return slope
        return None

    def _slopes(self, direction: Direction) -> Iterator[Slope]:
        """From the shortest step that rounding allows to the longest."""
        floats = [self.inputs[direction.slot], *(self._outputs[key] for key in self._incoming)]
        epsilon = max(torch.finfo(each.dtype).eps for each in floats)
        for step in (each for each in _STEPS if 4 * each**2 >= epsilon):
            self._trial.send(Stage("the kernel, for finite differences"))
            slope = None
            with tolerating("a call of the kernel a step away"):  # it may have a domain
                slope = self._slope(direction, step)
            if slope and slope.size + slope.doubt < torch.inf:
                yield slope

    def _slope(self, direction: Direction, step: float) -> Slope:
        move, ends = self._ends(direction, step)
        above, below = (self._trial.oracle.again(inputs[: self._given]) for inputs in ends)
        rises, bends, rounding = [], [], 0.0
        for key, incoming in self._incoming.items():
            high, middle, low = (widen(each[key]) for each in (above, self._outputs, below))
            finite = middle.isfinite()
            rises.append(_terms(incoming, (high - low) / 2, finite))
            bends.append(_terms(incoming, (high + low) / 2 - middle, finite))
            unit = torch.finfo(above[key].dtype).eps / 4
            rounding += unit * float((incoming * middle)[finite].norm())
        rise, bend = torch.cat(rises) / step, torch.cat(bends) / step
        claimed = _terms(widen(self._gradients[direction.key]), move, move != 0).sum() / step
        size, doubt = max(rise.norm(), rise.sum().abs()), direction.total(bend) + rounding / step
        return Slope(step, float(rise.sum()), float(claimed), float(size), doubt)

    def _unsteadiness(self, direction: Direction, step: float) -> float:
        """What the gradient's own change within the step can explain.

        Kinks can cancel in an output that sums them, but here each has an element of its own.
        """
        (move, ends), key = self._ends(direction, step), direction.key
        with tolerating("a backward pass of the kernel a step away"):
            changes = (widen(self._oracle.again(end)[key]) - self._gradients[key] for end in ends)
            return fmean(direction.total(_terms(each, move, move != 0)) for each in changes) / step
        return torch.inf

    def _dust(self, slot: int) -> float:
        """The slope that rounding may leave of an output whose terms cancel exactly."""
        incoming = sum(float(each.norm()) for each in self._incoming.values())
        return _DUST * incoming * float(_scales(self.inputs[slot]).abs().mean())

    def _ends(
        self, direction: Direction, step: float
    ) -> tuple[torch.Tensor, list[list[torch.Tensor]]]:
        """The move, and the inputs at both of its ends."""
        slot, inputs = direction.slot, self.inputs
        move = _move(inputs[slot], step * direction.shares)
        moved = ((widen(inputs[slot]) + each).to(inputs[slot].dtype) for each in (move, -move))
        return move, [[*inputs[:slot], each, *inputs[slot + 1 :]] for each in moved]


def _is_seconded(slope: Slope, longer: Sequence[Slope]) -> bool:
    """Some longer step finds the same error, and none is nearer to the gradient."""
    apart = [abs(each.error - slope.error) for each in longer]
    if any(abs(each.error) < gap for each, gap in zip(longer, apart, strict=True)):
        return False
    return any(_MARGIN * gap < min(abs(slope.error), slope.size) for gap in apart)


def _scales(tensor: torch.Tensor) -> torch.Tensor:
    """Steps go by each element's size, which keeps signs, zeros and masks. A new bias has none."""
    wide = widen(tensor)
    return wide.where(wide.isfinite(), 0) if wide.any() else torch.ones_like(wide)


def _move(tensor: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """One that the dtype holds exactly in both directions, since it is rounded away from zero."""
    wide = widen(tensor)
    further = widen((wide + shares.abs() * _scales(tensor)).to(tensor.dtype))
    return (further - wide).where(further.isfinite(), 0) * shares.sign()


def _terms(first: torch.Tensor, second: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    return (first.conj() * second).real[where]
