"""The errors of a floating output, in units of what rounding explains.

docs/reference/accuracy.md gives the reasons for each term.
"""

import math

import torch
from typing_extensions import Self

from trueport.check.reference.arithmetic import FP32, FP64
from trueport.check.reference.oracle import Expected
from trueport.check.reference.precision import FEW, NUDGE
from trueport.tensors.comparison import MISPLACED, Rejection, parts, same_special
from trueport.tensors.host import is_narrow, widen

OVERALL_LIMIT = 3  # on the root mean square, for many elements
ELEMENT_LIMIT = 16

_CHANCE = 5  # what the overall limit grows by for a single element
_NOISE_LIMIT = 2  # lower, since the noise is that of a kernel which rounds at every step
_COARSEST_UNIT = 2.0**-6
_SUM_GROWTH = 0.3  # a plain loop's error, in roundings for each square root of its length
_MOST_FOR_A_SUM = 2.0**-12
_MANY_SUMS = 16  # which do not all err one way by chance
_NARROW_GROWTH = 0.15  # less, since a kernel adds whole blocks to a narrow total
_MOST_FOR_A_NARROW_SUM = 2.0**-5
_BLOCK = 8  # the fewest terms that a kernel adds to a total at once
_MOST_UNDERFLOWS = 16  # that add up in one total
_DOUBTFUL = 2  # the excess of an error that fails, and yet proves no fault of logic


def unit_of(expected: Expected) -> float:
    own = torch.finfo(expected.dtype).eps / 2
    return min(max(own, expected.arithmetic.step), _COARSEST_UNIT)


class Errors:
    """All magnitudes are divided by the largest, so that their squares cannot overflow."""

    def __init__(self, actual: torch.Tensor, expected: Expected) -> None:
        self.expected, self.arithmetic = expected, expected.arithmetic
        got, plain, precise = parts(actual), parts(expected.reference), parts(expected.precise)
        limits = torch.finfo(actual.dtype)
        self.unit = unit_of(expected)
        self.is_coarse = self.unit > FP32
        if torch.finfo(expected.precise.dtype).bits <= limits.bits and self.unit < limits.eps:
            self.unit *= 2  # no better run exists, so the reference's error adds to the kernel's

        self.got_finite, plain_finite, precise_finite = (
            each.isfinite().all(-1) for each in (got, plain, precise)
        )
        self.overflowed = precise_finite & ~plain_finite
        precise = torch.where(precise_finite.unsqueeze(-1), precise, plain)
        self.misplaced = self._misplaced(got, plain, precise, limits.max)

        self.judged = self.got_finite & (plain_finite | precise_finite)
        sound = self.judged & plain_finite
        self.top = max(float(precise[sound].abs().max()) if sound.any() else 0.0, limits.tiny)
        got, plain, precise = (each[self.judged] / self.top for each in (got, plain, precise))
        self.size = length(precise)
        self.own = length(plain - precise).nan_to_num(0, 0, 0)
        self.error = torch.fmin(length(got - precise), length(got - plain))
        self.along = float(((got - precise) * precise).sum())
        lost = max(limits.tiny / self.top * limits.eps / 2, self.arithmetic.underflow / self.top)
        self.least = max(lost, 1e-300)
        # What a few roundings of the result explain, and what the arithmetic before them does.
        self.rounded = (self.unit * self.size).clamp(min=self.least)
        self.computed = self.noise = torch.zeros_like(self.size)
        self.separate_sums = self.most_excess = math.inf
        self.scale = scale_of(self.size, self.top)
        self.stray = self.unit  # what any one element may err by, as a share of the scale

    def _misplaced(
        self, got: torch.Tensor, plain: torch.Tensor, precise: torch.Tensor, largest: float
    ) -> torch.Tensor:
        if got.shape[-1] == 2:  # libraries disagree on which part of a complex number is NaN
            got, plain, precise = (
                each.abs().amax(-1, keepdim=True).nan_to_num(math.inf, math.inf)
                for each in (got, plain, precise)
            )
        nearly_overflows = precise.abs() * (1 + 4 * self.unit) > largest
        rounded_up = got.isinf() & nearly_overflows & (got.sign() == precise.sign())
        return ~(same_special(got, plain) | same_special(got, precise) | rounded_up).all(-1)

    def _scaled(self, magnitudes: torch.Tensor) -> torch.Tensor:
        return magnitudes[self.judged] / self.top

    def allow_conditioning(self) -> Self:
        """Cancellation among the inputs, and sums in any order."""
        precision, key = self.expected.oracle.precision, self.expected.key
        self._allow_overflow()
        inner, sensitivity = self.arithmetic.inner, self._scaled(precision.sensitivity(key))
        usual_size, usual_error = (each / self.top for each in precision.typical(key))
        self.scale = max(self.scale, min(rms(self.size), precision.input_scale / self.top))
        size = self.size.clamp(min=usual_size)
        self.rounded = (self.unit * size).clamp(min=self.least)
        self.computed = (inner * sensitivity).clamp(min=usual_error)
        if inner == FP64:  # capped like the sensitivity, so that a jump excuses nothing
            most = self.unit / NUDGE * size.clamp(min=self.scale)
            self.own = torch.maximum(
                self.own, self._scaled(precision.roughness(key)).clamp(max=most)
            )
        terms = torch.maximum(size, sensitivity) if precision.spread(key).fan_in > 2 else size
        self._allow_any_order(terms)
        if self.arithmetic.total > FP32:
            if len(size) >= FEW:  # a steep function is no long sum
                terms = terms.clamp(max=2 * size.clamp(min=self.scale))
            self._allow_narrow_total(terms, has_one_sign=rms(sensitivity) < rms(self.size) / 2)
        return self

    def _allow_overflow(self) -> None:
        precision, key = self.expected.oracle.precision, self.expected.key
        fan_in, largest = precision.spread(key).fan_in, self.arithmetic.largest
        beyond = (length(parts(self.expected.precise)) > largest) | (
            precision.largest_input > largest
        )
        if fan_in > 2:  # whether a sum overflows on the way depends on its order
            inner = torch.float64 if self.arithmetic.inner == FP64 else torch.float32
            reach = precision.sensitivity(key) * math.sqrt(fan_in)
            beyond |= self.overflowed | (reach > min(largest, torch.finfo(inner).max))
        self.misplaced &= self.got_finite | ~beyond

    def _allow_any_order(self, terms: torch.Tensor) -> None:
        oracle = self.expected.oracle
        fan_in, fan_out = oracle.precision.spread(self.expected.key)
        sums, constant = len(self.size) / fan_out, oracle.precision.inputs_are_constant
        if oracle.problem.is_gradient:  # that of a maximum collects the errors of a whole row
            collected = min(fan_in * self.arithmetic.inner / ELEMENT_LIMIT, NUDGE)
            self.stray = max(self.stray, collected)
        # Very long sums, and those of matrix units, may all round one way.
        may_lean = constant or fan_in > 2**14 or any(map(is_narrow, oracle.inputs))
        if may_lean or sums < _MANY_SUMS or not self._is_common_factor():
            growth = fan_in / 4 if constant else _SUM_GROWTH * math.sqrt(fan_in)
            self._allow_sums(min(growth * self.arithmetic.inner, _MOST_FOR_A_SUM) * terms, sums)

    def _allow_narrow_total(self, terms: torch.Tensor, has_one_sign: bool) -> None:
        oracle, unit = self.expected.oracle, self.arithmetic.total
        fan_in, fan_out = oracle.precision.spread(self.expected.key)
        # Sums that feed sums, as in attention, reach many inputs though each is short.
        count = min(fan_in, oracle.trace.longest_sum)
        share_a_total = fan_out * count / fan_in if 4 * fan_out >= fan_in else 1
        sums = len(self.size) / max(1, share_a_total)
        lost = self.arithmetic.underflow / self.top * min(math.sqrt(count), _MOST_UNDERFLOWS)
        if self._is_common_factor():
            # Terms of one sign, as those of a norm are, stop counting once the total is large.
            count *= oracle.precision.density
            stall = count * unit if has_one_sign or fan_out >= fan_in else 0
            if stall >= _BLOCK:
                self.most_excess = _DOUBTFUL
            if stall < 1 and sums >= _MANY_SUMS and not oracle.precision.inputs_are_constant:
                return
        share = min(_NARROW_GROWTH * math.sqrt(count) * unit, _MOST_FOR_A_NARROW_SUM)
        self._allow_sums((share * terms).clamp(min=lost), sums)

    def _allow_sums(self, errors: torch.Tensor, sums: float) -> None:
        if rms(errors) > rms(torch.maximum(self.rounded, self.computed)):
            self.separate_sums = max(1, sums)  # a scan carries one error along
        self.computed = torch.maximum(self.computed, errors)

    def _is_common_factor(self) -> bool:
        """Rounding errs differently in each element; a wrong constant errs alike in all of them."""
        is_even = quantile(self.size, 0.5) > 0.1 * rms(self.size)
        is_along = abs(self.along) > 0.9 * float(self.error.norm() * self.size.norm())
        enough = min(len(self.error), _MANY_SUMS) / 4  # one large element is along anything
        return is_even and is_along and _effective_count(self.error) >= enough

    def allow_noise(self) -> Self:
        """The rounding of each step, which shows cancellation among values that are computed."""
        oracle, key = self.expected.oracle, self.expected.key
        noise = oracle.rounding.noise(key, self.arithmetic)
        if noise is None:  # the reference's steps cannot be seen, so count one for the operands
            sensitivity = self._scaled(oracle.precision.sensitivity(key))
            self.noise = torch.maximum(self.rounded, self.arithmetic.operand * sensitivity)
        elif noise.is_common or not self._is_common_factor():
            self.noise = self._scaled(noise.size)
        if self.arithmetic.bias and oracle.precision.spread(key).fan_in > 2:
            self.noise = torch.maximum(self.noise, self.arithmetic.bias * self.size)
        return self

    def allow_absorption(self) -> Self:
        """A scan in chunks takes differences of running sums, which one huge term blurs."""
        precision, key = self.expected.oracle.precision, self.expected.key
        if precision.spread(key).fan_in > 2 and self.arithmetic.inner == FP32:
            most = NUDGE * self.size.clamp(min=self.scale)  # so that a jump excuses nothing
            absorbed = self._scaled(precision.absorption(key)).clamp(max=most)
            self.computed = torch.maximum(self.computed, absorbed)
        return self

    def allow_ties(self) -> Self:
        """Twice the furthest jump that was seen, since several ties may feed one element."""
        own = widen(self.expected.oracle.outputs[self.expected.key])
        reach = torch.zeros_like(self.error)
        for other in self.expected.alternatives:
            reach = torch.maximum(
                reach, self._scaled((widen(other) - own).abs().nan_to_num(0, 0, 0))
            )
        self.error = (self.error - 2 * reach).clamp(min=0)
        return self

    def _overall(self, explained: torch.Tensor) -> float:
        """The largest root mean square that passes."""
        own = self.own
        if self.is_coarse:  # chance cannot make the rounding of a result larger than its bound
            own, by_chance = (own - self.rounded).clamp(min=0), self.computed
        else:
            by_chance = explained
        chance = _CHANCE / math.sqrt(min(_effective_count(explained), self.separate_sums))
        most = OVERALL_LIMIT * max(rms(self.own), rms(explained))
        most += chance * max(rms(own), rms(by_chance))
        if noise := rms(self.noise):
            return max(most, noise * (_NOISE_LIMIT + _CHANCE / _effective_count(self.noise) ** 0.5))
        return most

    def judge(self) -> Rejection | None:
        misplaced = bool(self.misplaced.any())
        if not len(self.error):
            return Rejection(self.misplaced, MISPLACED) if misplaced else None
        explained = torch.maximum(self.rounded, self.computed)
        # A small result may be the difference of larger ones, so it gets the output's scale.
        each = torch.maximum(explained, self.noise).clamp(min=self.stray * self.scale)
        sloppiness = max(1.0, quantile(self.own / each, 0.99) / 2)
        most = torch.maximum(ELEMENT_LIMIT * sloppiness * each, 8 * self.own)
        beyond = self.error > most

        overall, limit = rms(self.error), self._overall(explained)
        if misplaced:
            reason = MISPLACED
        elif beyond.any():
            worst = float((self.error / (sloppiness * each))[beyond].max())
            reason = f"the worst error is {_times(worst)} times what rounding explains"
        elif overall > limit:
            ratio = overall / max(map(rms, (self.own, explained, self.noise)))
            reason = f"the error overall is {_times(ratio)} times what rounding explains"
        else:
            return None
        excess = min(max(overall / limit, float((self.error / most).max())), self.most_excess)
        if overall > limit and beyond.double().mean() < 0.5 and not misplaced:
            # Show all the clearly wrong elements, so that a pattern can be seen.
            noticeable = self.error > min(limit, float(self.error.max()) / 2)
            if not beyond.any() or rms(self.error[~beyond]) > limit:
                beyond |= noticeable
        wrong = torch.zeros_like(self.judged).masked_scatter(self.judged, beyond)
        return Rejection(wrong | self.misplaced, reason, math.inf if misplaced else excess)

    def judge_fully(self) -> Rejection | None:
        """Each further look allows more, and costs some ten runs of the reference."""
        return (
            self.judge()
            and self.allow_conditioning().judge()
            and self.allow_noise().judge()
            and self.allow_absorption().judge()
            and self.allow_ties().judge()
        )


def scale_of(size: torch.Tensor, top: float) -> float:
    """The typical size of an output, of which a few huge elements say nothing."""
    return min(rms(size), max(quantile(size[size > 0], 0.5), 1 / top))


def length(values: torch.Tensor) -> torch.Tensor:
    return values[..., 0].abs() if values.shape[-1] == 1 else torch.hypot(*values.unbind(-1))


def rms(values: torch.Tensor) -> float:
    top = float(values.max()) if values.numel() else 0.0
    if top in (0, math.inf):
        return top
    return top * float(torch.linalg.vector_norm(values / top)) / math.sqrt(values.numel())


def quantile(values: torch.Tensor, share: float) -> float:
    if not len(values):
        return 0.0
    sample = values[:: len(values) // 20_011 + 1]
    return float(sample.kthvalue(max(1, math.ceil(share * len(sample)))).values)


def _effective_count(errors: torch.Tensor) -> float:
    """How many elements a root mean square of such errors rests on."""
    weights = (errors / errors.max()).square()
    return float(weights.sum().square() / weights.square().sum())


def _times(ratio: float) -> str:
    return f"{ratio:,.{int(ratio < 10)}f}" if ratio < 1e6 else "over a million"
