"""The centred cosine: of what varies between samples, so that an offset hides no error.

It is kept as sums, so its memory does not grow with the number of samples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.onnx_graph.fidelity.figure import Tally
from trueport.onnx_graph.fidelity.scores import is_used

Doubles = NDArray[np.float64]

_GAP = 10  # between the spreads of channels that have different scales
_WIDE_GAP, _FEW_VALUES = 1000, 6  # with fewer in a channel, its spread is a matter of chance
_FEW = 16  # so few channels each have a meaning; among more, some just happen to be faint
_LEAST_SPREAD = 1e-7  # of the largest
_MOST = 0.9  # of the signal
_STILL = 1e-12  # of the energy; FP32 itself varies so much


@dataclass(frozen=True)
class Part:
    """An output, or those of its channels that have a scale of their own."""

    signal: float  # the float model's energy about its mean
    overlap: float  # of that variation with the error
    noise: float
    energy: float  # the float model's, about zero
    axis: int = 0
    channels: NDArray[np.intp] | None = None
    title: str = ""

    @property
    def varies(self) -> bool:
        return self.signal > _STILL * self.energy

    @property
    def gain(self) -> float:
        """How many times as far the other model lies from the mean. A cosine is blind to it."""
        other = self.signal + 2 * self.overlap + self.noise
        return math.sqrt(other / self.signal) if self.signal * _STILL < other < math.inf else 0.0

    @property
    def cosine(self) -> float:
        return min(1.0, (1 + self.overlap / self.signal) / self.gain) if self.gain else 0.0


class Variation:
    """A row is a sample or a token. The mean is each element's, but for axes whose size varies."""

    def __init__(self) -> None:
        self.noises = Tally()
        self._count = 0  # of numbers
        # Of the float values and of the errors, for each element of a row.
        self._totals: Doubles = np.zeros(0)
        # As in a `Part` but about zero, and the peaks of the values and of their negatives.
        # These are only kept along a row's first and last axes, where channels lie.
        self._products: Doubles = np.zeros(0)
        self._peaks: Doubles = np.zeros(0)
        self._levels = np.zeros((2, 2))  # the products of each row's mean value and mean error

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if not expected.size:
            return
        values = expected.astype(np.float64)
        errors = actual - values
        if not (used := is_used(expected)).all():
            values[~used] = errors[~used] = 0
        axes, middle = ascii_lowercase[: values.ndim], tuple(range(2, values.ndim - 1))
        product = f"{axes},{axes}->{axes[1]}{axes[2:][-1:]}"
        totals = np.stack([values.sum(0), errors.sum(0)])
        pairs = (values, values), (values, errors), (errors, errors)
        products = np.stack([np.einsum(product, *pair) for pair in pairs])
        peaks = np.stack([values.max((0, *middle)), -values.min((0, *middle))])
        products, peaks = (np.expand_dims(each, middle) for each in (products, peaks))
        self.noises.add(products[2].sum(), 1)
        if self._count:
            totals = _joined(np.add, self._totals, totals)
            products = _joined(np.add, self._products, products)
            peaks = _joined(np.maximum, self._peaks, peaks)
        self._totals, self._products, self._peaks = totals, products, peaks
        levels = np.stack([each.reshape(len(each), -1).mean(1) for each in (values, errors)])
        self._levels += np.einsum("ar,br->ab", levels, levels) * values[0].size
        self._count += values.size

    def parts(self, are_logits: bool, has_chances: bool) -> list[Part]:
        """Those that vary, the whole first. With `has_chances`, 0 to 1 is one scale."""
        with np.errstate(all="ignore"):
            found = list(self._parts(are_logits, has_chances)) if self._count else []
        return [part for part in found if part.varies]

    def _parts(self, are_logits: bool, has_chances: bool) -> Iterator[Part]:
        means = self._totals[:1] * self._totals * (self._totals[0].size / self._count)
        centred = self._products.copy()
        centred[:2] -= _reduced(np.add, means, centred.shape[1:])
        sums = np.concatenate([centred, self._products[:1]])
        whole = sums.reshape(4, -1).sum(1)
        yield (first := Part(*whole))
        groups = [
            replace(Part(*_along(np.add, sums, axis)[:, group].sum(1)), axis=axis, channels=group)
            for axis in [-1, 1][: 1 + (sums.ndim > 2)]
            for group in _scales(_along(np.maximum, self._peaks, axis), self._count, has_chances)
        ]
        # The whole speaks for the group that fills it.
        groups = [
            g for g in groups if g.varies and not (first.varies and g.signal > whole[0] * _MOST)
        ]
        yield from (replace(each, title=_named(each)) for each in groups)
        if are_logits and not groups:
            # A softmax ignores a row's level, which in GPT-2 varies more than all the rest.
            value, error = self._totals.reshape(2, -1).sum(1)
            levels = self._levels[0] - value * np.array([value, error]) / self._count
            yield Part(*(whole - [*levels, self._levels[1, 1], 0]))


def _scales(peaks: Doubles, count: int, has_chances: bool) -> Iterator[NDArray[np.intp]]:
    """Groups of channels, between which the spread jumps."""
    spread = np.where(has_chances & (peaks[0] <= 1) & (peaks[1] <= 0), 1, peaks.sum(0))
    order = np.argsort(-spread, kind="stable")
    ranked, size = spread[order], spread.size
    starts, gap = [0], _GAP if count >= _FEW_VALUES * size else _WIDE_GAP
    for place in range(1, size):
        if ranked[starts[-1] if size <= _FEW else place - 1] > gap * ranked[place]:
            starts.append(place)
    for start, group in zip(starts, map(np.sort, np.split(order, starts[1:])), strict=True):
        # A head that was joined on lies at one end, whereas faint channels are scattered.
        is_at_end = group[-1] == group.size - 1 or group[0] == size - group.size
        is_part = group.size < size and (group.size * _FEW >= size or is_at_end)
        if is_part and ranked[start] > _LEAST_SPREAD * ranked[0]:
            yield group


def _joined(how: np.ufunc, old: Doubles, new: Doubles) -> Doubles:
    """An axis on which they differ is reduced to one place."""
    if old.ndim != new.ndim:
        old, new = (_along(how, each, -1) for each in (old, new))
    shape = tuple(a if a == b else 1 for a, b in zip(old.shape[1:], new.shape[1:], strict=True))
    return np.asarray(how(_reduced(how, old, shape), _reduced(how, new, shape)))


def _reduced(how: np.ufunc, sums: Doubles, shape: tuple[int, ...]) -> Doubles:
    axes = tuple(n for n, size in enumerate(shape, 1) if size != sums.shape[n])
    return np.asarray(how.reduce(sums, axes, keepdims=True)) if axes else sums


def _along(how: np.ufunc, sums: Doubles, axis: int) -> Doubles:
    return np.asarray(how.reduce(np.moveaxis(sums, axis, 1), tuple(range(2, sums.ndim))))


def _named(part: Part) -> str:
    assert part.channels is not None
    first, last, count = part.channels[0], part.channels[-1], part.channels.size
    if last - first >= count:
        return f"in {count:,} channels that have a scale of their own"
    return f"in channel {first}" if first == last else f"in channels {first} to {last}"
