"""trueport's own standard, which has no tolerance to choose.

An error is measured from an fp64 run, in units of what rounding explains. docs/accuracy.md gives
the reasons for each term.
"""

import math

import torch

from trueport.check.reference.oracle import Expected
from trueport.check.reference.precision import NUDGE
from trueport.tensors.comparison import MISPLACED, Rejection, parts, reject, same_special
from trueport.tensors.host import differing, is_inexact, is_narrow

OVERALL_LIMIT = 3  # on the root mean square, for many elements
ELEMENT_LIMIT = 16

_TF32_EPSILON = 2.0**-10
_SUM_GROWTH = 0.15  # a plain loop's error, in epsilons for each square root of its length
_MOST_FOR_A_SUM = 2.0**-12


def judge(actual: torch.Tensor, expected: Expected) -> Rejection | None:
    if not is_inexact(actual):
        return reject(differing(actual, expected.reference))
    errors = _Errors(actual, expected)
    # The second look allows more, and costs about twenty runs of the reference.
    return errors.judge() and errors.measure_conditioning().judge()


class _Errors:
    """All magnitudes are divided by the largest, so that their squares cannot overflow."""

    def __init__(self, actual: torch.Tensor, expected: Expected) -> None:
        self.expected = expected
        got, plain, precise = parts(actual), parts(expected.reference), parts(expected.precise)
        limits = torch.finfo(actual.dtype)
        self.unit = min((_TF32_EPSILON if expected.allows_tf32 else limits.eps) / 2, 2.0**-6)
        self.inner = torch.finfo(torch.float64 if limits.bits == 64 else torch.float32)
        if torch.finfo(expected.precise.dtype).bits <= limits.bits:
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
        self.size = _length(precise)
        self.own = _length(plain - precise).nan_to_num(0, 0, 0)
        self.error = torch.fmin(_length(got - precise), _length(got - plain))
        self.along = float(((got - precise) * precise).sum())
        self.least = max(limits.tiny / self.top * limits.eps / 2, 1e-300)
        self.explained = (self.unit * self.size).clamp(min=self.least)
        self.separate_sums = math.inf
        self.scale = min(
            _rms(self.size), max(_quantile(self.size[self.size > 0], 0.5), 1 / self.top)
        )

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

    def measure_conditioning(self) -> "_Errors":
        """Also allow for the rounding of fp32 arithmetic inside the kernel, in any order."""
        precision, key = self.expected.oracle.precision, self.expected.key
        sensitivity = precision.sensitivity(key)
        fan_in, fan_out = precision.spread(key)
        if fan_in > 2:  # whether a sum overflows on the way depends on its order
            near_limit = sensitivity * math.sqrt(fan_in) > self.inner.max
            self.misplaced &= self.got_finite | ~(near_limit | self.overflowed)
        sensitivity = sensitivity[self.judged] / self.top
        usual_size, usual_error = (each / self.top for each in precision.typical(key))
        self.scale = max(self.scale, min(_rms(self.size), precision.input_scale / self.top))
        size = self.size.clamp(min=usual_size)
        self.explained = torch.maximum(self.unit * size, self.inner.eps / 2 * sensitivity)
        self.explained.clamp_(min=max(usual_error, self.least))
        if self.inner.bits == 64:  # capped like the sensitivity, so that a jump excuses nothing
            rough = precision.roughness(key)[self.judged] / self.top
            most = self.unit / NUDGE * size.clamp(min=self.scale)
            self.own = torch.maximum(self.own, rough.clamp(max=most))

        constant = precision.inputs_are_constant
        growth = fan_in / 8 if constant else _SUM_GROWTH * math.sqrt(fan_in)
        if constant or not self._is_common_factor(fan_in, len(self.size) / fan_out):
            summing = min(growth * self.inner.eps, _MOST_FOR_A_SUM)
            terms = torch.maximum(size, sensitivity) if fan_in > 2 else size
            if _rms(summing * terms) > _rms(self.explained):  # a scan carries one error along
                self.separate_sums = max(1, len(self.size) / fan_out)
            self.explained = torch.maximum(self.explained, summing * terms)
        return self

    def _is_common_factor(self, fan_in: float, separate_sums: float) -> bool:
        """Rounding errs differently in each sum; a wrong constant errs alike in all of them.

        Very long sums, terms of very different sizes and matrix units do round one way.
        """
        narrow = any(map(is_narrow, self.expected.oracle.inputs))
        even = _quantile(self.size, 0.5) > 0.1 * _rms(self.size)
        if separate_sums < 16 or fan_in > 2**14 or narrow or not even:
            return False
        return abs(self.along) > 0.9 * float(self.error.norm() * self.size.norm())

    def judge(self) -> Rejection | None:
        misplaced = self.misplaced.any()
        if not len(self.error):
            return reject(self.misplaced, MISPLACED)
        # A small result may be the difference of larger ones, so it gets the output's scale.
        each = self.explained.clamp(min=self.unit * self.scale)
        sloppiness = max(1.0, _quantile(self.own / each, 0.99) / 2)
        most = torch.maximum(ELEMENT_LIMIT * sloppiness * each, 8 * self.own)
        beyond = self.error > most

        allowed = max(_rms(self.own), _rms(self.explained))
        weights = (self.explained / self.explained.max()).square()
        effective_count = float(weights.sum().square() / weights.square().sum())
        limit = OVERALL_LIMIT + 5 / math.sqrt(min(effective_count, self.separate_sums))
        ratio = _rms(self.error) / allowed
        if misplaced:
            reason = MISPLACED
        elif beyond.any():
            worst = float((self.error / (sloppiness * each))[beyond].max())
            reason = f"the worst error is {_times(worst)} times what rounding explains"
        elif ratio > limit:
            reason = f"the error overall is {_times(ratio)} times what rounding explains"
        else:
            return None
        excess = max(ratio / limit, float((self.error / most).max()))
        if ratio > limit and beyond.double().mean() < 0.5 and not misplaced:
            # Show all the clearly wrong elements, so that a pattern can be seen.
            noticeable = self.error > min(limit * allowed, float(self.error.max()) / 2)
            if not beyond.any() or _rms(self.error[~beyond]) > limit * allowed:
                beyond |= noticeable
        wrong = torch.zeros_like(self.judged).masked_scatter(self.judged, beyond)
        return Rejection(wrong | self.misplaced, reason, math.inf if misplaced else excess)


def kinks(expected: Expected) -> torch.Tensor:
    """Where the slightest nudge to the inputs makes an output jump, as a gradient at a tie."""
    size = _length(parts(expected.precise)).nan_to_num(0, 0, 0)
    moved = expected.oracle.precision.sensitivity(expected.key) * NUDGE
    return moved > 0.1 * size.clamp(min=_rms(size))


def _length(values: torch.Tensor) -> torch.Tensor:
    return values[..., 0].abs() if values.shape[-1] == 1 else torch.hypot(*values.unbind(-1))


def _rms(values: torch.Tensor) -> float:
    top = float(values.max()) if values.numel() else 0.0
    if top in (0, math.inf):
        return top
    return top * float((values / top).norm()) / math.sqrt(values.numel())


def _quantile(values: torch.Tensor, share: float) -> float:
    if not len(values):
        return 0.0
    sample = values[:: len(values) // 20_011 + 1]
    return float(sample.kthvalue(max(1, math.ceil(share * len(sample)))).values)


def _times(ratio: float) -> str:
    return f"{ratio:,.{int(ratio < 10)}f}" if ratio < 1e6 else "over a million"
