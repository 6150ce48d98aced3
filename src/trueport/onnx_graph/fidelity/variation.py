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

Doubles = NDArray[np.float64]

_MASKED = 1e9  # a float output this large marks a place as unused
_GAP = 10  # between the spreads of channels that have different scales
_LEAST_SPREAD, _LEAST_SHARE = 1e-5, 1 / 16  # of the largest, and of the channels: else dead ones
_STILL = 1e-12  # of the energy; FP32 itself varies so much


@dataclass(frozen=True)
class Part:
    """An output, or those of its channels that have a scale of their own."""

    signal: float  # the float model's energy about its mean
    overlap: float  # of that variation with the error
    noise: float
    axis: int = 0
    channels: NDArray[np.intp] | None = None
    title: str = ""

    @property
    def cosine(self) -> float:
        other = self.signal + 2 * self.overlap + self.noise
        if not math.isfinite(other) or other <= self.signal * _STILL:
            return 0.0
        return min(1.0, (self.signal + self.overlap) / math.sqrt(self.signal * other))


class _Channels:
    """Sums for each position along one axis."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.totals = np.zeros((2, size))  # of the float values, and of the errors
        self.products = np.zeros((3, size))  # as in a `Part`, but about zero
        self.low, self.high = np.full(size, np.inf), np.full(size, -np.inf)

    def add(self, values: Doubles, errors: Doubles, axis: int) -> None:
        axes = ascii_lowercase[: values.ndim]
        others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
        pairs = (values, values), (values, errors), (errors, errors)
        self.count += values.size // values.shape[axis]
        self.totals += [values.sum(others), errors.sum(others)]
        self.products += [np.einsum(f"{axes},{axes}->{axes[axis]}", *pair) for pair in pairs]
        np.minimum(self.low, values.min(others), out=self.low)
        np.maximum(self.high, values.max(others), out=self.high)

    def scales(self) -> list[NDArray[np.intp]]:
        """Groups of channels, between which the spread jumps."""
        if self.low.min() >= 0 and self.high.max() <= 1:  # probabilities share a scale
            return []
        spread = self.high - self.low
        order = np.argsort(-spread, kind="stable")
        jumps = np.flatnonzero(spread[order][:-1] > _GAP * spread[order][1:]) + 1
        return [
            np.sort(group)
            for group in (np.split(order, jumps) if jumps.size else ())
            if group.size >= _LEAST_SHARE * order.size
            and spread[group[0]] > _LEAST_SPREAD * spread.max()
        ]


class Variation:
    """A row is a sample or a token. The mean is each element's, or each channel's if sizes vary."""

    def __init__(self) -> None:
        self.rows = 0
        self.noises: list[float] = []  # of each batch
        self._totals: Doubles | None = None
        self._axes: dict[int, _Channels] = {}  # 0 stands for none: the whole is one channel
        self._levels = _Channels(1)  # of each row's mean

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if not expected.size:
            return
        values = expected.astype(np.float64)
        with np.errstate(all="ignore"):
            errors = actual - values
            if not max(expected.max(), -expected.min()) < _MASKED:
                unused = ~(np.abs(values) < _MASKED)
                values[unused] = errors[unused] = 0
            self._add(values, errors)

    def _add(self, values: Doubles, errors: Doubles) -> None:
        shape = values.shape
        if not self.rows:
            self._totals = np.zeros((2, *shape[1:]))
            axes = [-1, 1][: 1 + (values.ndim > 2)]
            self._axes = {axis: _Channels(shape[axis]) for axis in axes} | {0: _Channels(1)}
        if self._totals is not None and self._totals.shape[1:] == shape[1:]:
            self._totals[0] += values.sum(0)
            self._totals[1] += errors.sum(0)
        else:
            self._totals = None
        before = self._axes[0].products[2, 0]
        for axis, channels in list(self._axes.items()):
            if not axis:
                channels.add(values.reshape(1, -1), errors.reshape(1, -1), 0)
            elif shape[axis] == len(channels.low):
                channels.add(values, errors, axis)
            else:
                del self._axes[axis]
        level, slip = (each.reshape(len(each), -1).mean(1)[None] for each in (values, errors))
        self._levels.add(level, slip, 0)
        self.noises.append(float(self._axes[0].products[2, 0] - before))
        self.rows += len(values)

    def parts(self, are_logits: bool) -> list[Part]:
        """The whole comes first. There are none if nothing varies."""
        with np.errstate(all="ignore"):
            found = list(self._parts(are_logits)) if self.rows else []
        least = _STILL * self._axes[0].products[0, 0] if found else 0
        if not found or found[0].signal <= least:
            return []
        return [part for part in found if part.signal > _STILL * found[0].signal]

    def _parts(self, are_logits: bool) -> Iterator[Part]:
        whole = self._centred(next(iter(self._axes))).sum(1)
        yield Part(*whole)
        if are_logits and self._totals is not None:
            # A softmax ignores a row's level, which in GPT-2 varies more than all the rest.
            levels = _about_means(self._levels) * self._totals[0].size
            yield replace(Part(*(whole - levels[:, 0])), title="without each row's level")
            return
        for axis, channels in self._axes.items():
            for group in channels.scales():
                sums = self._centred(axis)[:, group].sum(1)
                yield replace(Part(*sums), axis=axis, channels=group, title=f"in {_named(group)}")

    def _centred(self, axis: int) -> Doubles:
        channels = self._axes[axis]
        if self._totals is None:
            return _about_means(channels)
        means = np.moveaxis(self._totals[:1] * self._totals / self.rows, axis, 1)
        sums: Doubles = means.reshape(*means.shape[:2], -1).sum(2)
        return channels.products - np.pad(sums, [(0, 1), (0, 0)])


def _about_means(channels: _Channels) -> Doubles:
    means = channels.totals[:1] * channels.totals / channels.count
    return channels.products - np.pad(means, [(0, 1), (0, 0)])


def _named(channels: NDArray[np.intp]) -> str:
    first, last = channels[0], channels[-1]
    if last - first >= channels.size:
        return f"{channels.size:,} channels of a scale of their own"
    return f"channel {first}" if first == last else f"channels {first} to {last}"
