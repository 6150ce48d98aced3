"""What differs between runs of the reference: memory that it never writes, and random draws."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import torch

from trueport.backends.allocator import poisoned
from trueport.check.reference.answer import Answer, Key, Outputs
from trueport.errors import tolerating
from trueport.tensors.host import (
    differing,
    filled_like,
    generator,
    is_inexact,
    patched,
    same_bytes,
    widen,
)

Draws = Sequence[torch.Tensor]

_FALSE_ALARM_RATE = 1e-9
_MOST_SORTED = 100_000
_FILLS = 0x5A, 0xA5


class Nondeterminism:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    @cached_property
    def _repeats(self) -> list[Outputs]:
        """Two runs with another seed, in which new memory holds different bytes."""
        with tolerating("a repeated run of the reference"):
            repeats = []
            for fill in _FILLS:
                with poisoned(self.answer.problem.reference_device, fill, fill, 0, ()):
                    repeats.append(self.answer.again(seed=1))
            return repeats
        return [self.answer.outputs] * 2

    def undefined(self, key: Key) -> torch.Tensor:
        """The elements that the reference leaves unwritten, as `empty` does."""
        first, second = (outputs[key] for outputs in self._repeats)
        if same_bytes(first, second):
            return torch.zeros(first.shape, dtype=torch.bool)
        return ~(
            differing(first, filled_like(first, _FILLS[0]))
            | differing(second, filled_like(second, _FILLS[1]))
        )

    def is_random(self, key: Key) -> bool:
        usual, other = self.answer.outputs[key], self._repeats[0][key]
        if self.answer.draws_random_numbers:
            return any(not same_bytes(usual, sample[key]) for sample in self._samples)
        if same_bytes(usual, other):
            return False
        # A generator other than torch's shows only in the results; so does harmless threading.
        other = patched(other, self.undefined(key), usual)
        return bool((_numbers(usual) - _numbers(other)).norm() > 0.01 * _numbers(usual).norm())

    @cached_property
    def _samples(self) -> list[Outputs]:
        elements = sum(tensor.numel() for tensor in self.answer.outputs.values())
        samples = []
        for seed in range(2, 2 + min(max(8, 2**18 // max(1, elements)), 256)):
            with tolerating("another random draw of the reference"):
                samples.append(self.answer.again(seed=seed))
        return samples or [self.answer.outputs]

    def samples(self, key: Key) -> list[torch.Tensor]:
        return [outputs[key] for outputs in self._samples]


def unlike(actual: torch.Tensor, samples: Draws, inputs: Draws) -> str | None:
    """Why a random output cannot have come from where the reference's draws come from."""
    if not widen(actual).isfinite().all() and all(widen(s).isfinite().all() for s in samples):
        return "it holds NaN or infinity, which the reference never draws"
    partners = [each for each in inputs if each.shape == actual.shape][:3]
    for partner in (each for each in partners if each.dtype == actual.dtype):
        if _is_untouched(actual, samples, partner):
            return "nothing was drawn: it equals an input"
        if excess := _excess(actual, samples, lambda each: _equal(each, partner)):  # noqa: B023
            return f"too many elements equal those of an input ({excess})"
    # Differences from an input show whether each draw went with its own element.
    for offset in (torch.zeros(()), *map(_some, partners)):
        drawn = [(_some(each) - offset).sort().values for each in (actual, *samples)]
        if reason := _by_distribution(drawn[0], drawn[1:], _blur(actual)):
            return reason
    return _by_range(actual, samples) if is_inexact(actual) else _by_choices(actual, samples)


def too_alike(first: torch.Tensor, second: torch.Tensor, samples: Draws) -> str | None:
    """Why two calls cannot have drawn independently."""
    usual = [_equal(one, other) for one, other in pairwise(samples)]
    return _above(_equal(first, second), usual, first.numel())


def _numbers(tensor: torch.Tensor) -> torch.Tensor:
    wide = widen(tensor)
    return (wide.real + wide.imag if wide.is_complex() else wide).nan_to_num(0, 0, 0).reshape(-1)


def _some(tensor: torch.Tensor) -> torch.Tensor:
    """Sorting more would cost much, and show little more."""
    flat = tensor.reshape(-1)
    if len(flat) <= _MOST_SORTED:
        return _numbers(flat)
    return _numbers(flat[torch.from_numpy(generator(0).choice(len(flat), _MOST_SORTED, False))])


def _is_untouched(actual: torch.Tensor, samples: Draws, partner: torch.Tensor) -> bool:
    """This works on outputs that are too small for counting."""
    return (
        same_bytes(actual, partner)
        and actual.is_floating_point()
        and sum(_equal(each, partner) for each in samples) < 0.01 * len(samples) * actual.numel()
        and (actual.numel() > 3 or actual.itemsize > 2)
    )


def _by_range(actual: torch.Tensor, samples: Draws) -> str | None:
    ends = torch.tensor([_numbers(each).aminmax() for each in samples], dtype=torch.float64)
    low, high = float(ends.min()), float(ends.max())
    margin = 0.1 * (high - low) + _blur(actual)
    outside = int(((_numbers(actual) < low - margin) | (_numbers(actual) > high + margin)).sum())
    if _above(outside, [0], actual.numel()):
        return (
            f"{outside:,} elements lie far outside the reference's draws ({low:.4g} to {high:.4g})"
        )
    return None


def _by_choices(actual: torch.Tensor, samples: Draws) -> str | None:
    """For integers: a permutation has no repeats, and weights make some choices likelier."""

    def repeats(drawn: torch.Tensor) -> int:
        return int((torch.atleast_1d(drawn).long().sort().values.diff() == 0).sum())

    if excess := _excess(actual, samples, repeats):
        return f"too many values are repeated within a row ({excess})"
    if len(samples) < 64:
        return None
    known = torch.stack(list(samples[::2]))
    found, *usual = (int((known == each).sum()) / len(known) for each in (actual, *samples[1::2]))
    spread, mean = torch.std_mean(torch.tensor(usual))
    if found < mean - 8 * spread - 4:
        return f"its choices are unlikely ones ({found:.0f} match another draw, not {mean:.0f})"
    return None


def _equal(first: torch.Tensor, second: torch.Tensor) -> int:
    return first.numel() - int(differing(first, second).sum())


def _excess(
    actual: torch.Tensor, samples: Draws, count: Callable[[torch.Tensor], int]
) -> str | None:
    return _above(count(actual), list(map(count, samples)), actual.numel())


def _above(found: int, usual: Sequence[int], total: int) -> str | None:
    """Seven binomial deviations, or twelve of the samples' own, since elements may go together."""
    spread, mean = map(float, torch.std_mean(torch.tensor(usual or [total]).double(), correction=0))
    binomial = math.sqrt(mean * (1 - mean / total) + 1)
    if found <= mean + max(7 * binomial, 12 * spread) + 2:
        return None
    return f"{found:,} of {total:,}, against {mean:,.0f} in the reference"


def _blur(actual: torch.Tensor) -> float:
    """Values this close count as one: dropout's 1 / (1 - p) may be rounded either way."""
    if not actual.is_floating_point():
        return 0.0
    return 2 * torch.finfo(actual.dtype).eps * float(_some(actual).abs().mean())


def _by_distribution(drawn: torch.Tensor, samples: list[torch.Tensor], blur: float) -> str | None:
    """A Kolmogorov-Smirnov test on sorted values.

    Elements need not be independent (a whole channel may be dropped), so the limit is raised
    to three times the distance among the reference's own draws.
    """
    pool = torch.cat(samples).sort().values

    def distance(values: torch.Tensor) -> float:
        def share(of: torch.Tensor, at: torch.Tensor, inclusive: bool) -> torch.Tensor:
            return torch.searchsorted(of, at, right=inclusive) / len(of)

        ahead = share(values, values, True) - share(pool, values + blur, True)
        behind = share(pool, values - blur, False) - share(values, values, False)
        return float(torch.maximum(ahead, behind).max())

    chance = math.sqrt(math.log(2 / _FALSE_ALARM_RATE) / 2 * (1 / len(drawn) + 1 / len(pool)))
    if (found := distance(drawn)) <= chance:
        return None
    if found <= (limit := max(chance, 3 * max(map(distance, samples)))):
        return None
    return (
        f"its distribution is not the reference's (mean {drawn.mean():.4g} against "
        f"{pool.mean():.4g}; Kolmogorov-Smirnov distance {found:.2g}, limit {limit:.2g})"
    )
