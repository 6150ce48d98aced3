"""Where the reference leaves a kernel free: in memory it never writes, and in random draws."""

import math
from contextlib import suppress
from functools import cached_property

import torch

from trueport.backends.allocator import poisoned
from trueport.check.oracle.reference import Answer, Key, Outputs
from trueport.check.tensors import differing, filled_like, patched, same_bytes, widen

_FILLS = 0x5A, 0xA5
_FALSE_ALARM_RATE = 1e-9


class Freedom:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    @cached_property
    def _repeats(self) -> list[Outputs]:
        """Two runs with another seed, in which new memory holds different bytes."""
        try:
            repeats = []
            for fill in _FILLS:
                with poisoned(torch.device("cpu"), fill, fill, 0, ()):
                    repeats.append(self.answer.again(seed=1))
        except Exception:
            return [self.answer.outputs] * 2
        return repeats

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
            with suppress(Exception):
                samples.append(self.answer.again(seed=seed))
        return samples or [self.answer.outputs]

    def unlike_the_samples(self, key: Key, actual: torch.Tensor) -> str | None:
        """Why a random output cannot have come from the reference's distribution."""
        samples = [outputs[key] for outputs in self._samples]
        if not widen(actual).isfinite().all() and all(widen(s).isfinite().all() for s in samples):
            return "it holds NaN or infinity, which the reference never draws"
        partners = [each for each in self.answer.inputs if each.shape == actual.shape]
        if any(
            same_bytes(actual, partner)
            and actual.is_floating_point()
            and sum(float(differing(s, partner).double().mean()) for s in samples)
            > 0.99 * len(samples)
            and (actual.numel() > 3 or actual.itemsize > 2)
            for partner in partners
        ):
            return "nothing was drawn: it equals an input"
        # Differences from an input show whether each draw went with its own element.
        for offset in (torch.zeros(()), *map(_numbers, partners[:3])):
            drawn = [(_numbers(each) - offset).sort().values for each in (actual, *samples)]
            if reason := _unlike(drawn[0], drawn[1:], _blur(actual)):
                return reason
        return None


def _numbers(tensor: torch.Tensor) -> torch.Tensor:
    wide = widen(tensor)
    return (wide.real + wide.imag if wide.is_complex() else wide).nan_to_num(0, 0, 0).reshape(-1)


def _blur(actual: torch.Tensor) -> float:
    """Values this close count as one: dropout's 1 / (1 - p) may be rounded either way."""
    if not actual.is_floating_point():
        return 0.0
    return 2 * torch.finfo(actual.dtype).eps * float(_numbers(actual).abs().mean())


def _unlike(drawn: torch.Tensor, samples: list[torch.Tensor], blur: float) -> str | None:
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
    limit = max(chance, 3 * max(map(distance, samples)))
    if (found := distance(drawn)) <= limit:
        return None
    return (
        f"its distribution is not the reference's (mean {drawn.mean():.4g} against "
        f"{pool.mean():.4g}; Kolmogorov-Smirnov distance {found:.2g}, limit {limit:.2g})"
    )
