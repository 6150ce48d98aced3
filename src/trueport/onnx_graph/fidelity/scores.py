"""Sums from which the measures of one tensor follow. They add up over batches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXACT = 150.0  # decibels, for no error at all; float32 ends near there
MASKED = -1e9  # a number this far below zero switches a place off, as minus infinity does


@dataclass
class Score:
    signal: float = 0.0
    noise: float = 0.0
    # The rest is kept for outputs only.
    samples: int = 0
    cosines: float = 0.0
    least_cosine: float = math.inf
    least_sample: str = ""
    choices: int = 0  # places where a class is chosen
    agreed: int = 0
    reshaped: int = 0  # samples for which the two shapes differ
    broken: str = ""  # the first sample with NaN or infinity that the float model has not

    @property
    def decibels(self) -> float:
        if not self.noise or not self.signal or math.isinf(self.noise):
            return -EXACT if self.noise else EXACT
        return min(EXACT, 10 * math.log10(self.signal / self.noise))

    @property
    def cosine(self) -> float | None:
        return self.cosines / self.samples if self.samples else None

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.choices if self.choices else None

    def add(self, other: "Score") -> None:
        for name in ("signal", "noise", "samples", "cosines", "choices", "agreed", "reshaped"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        if other.least_cosine < self.least_cosine:
            self.least_cosine, self.least_sample = other.least_cosine, other.least_sample
        self.broken = self.broken or other.broken


def is_used(expected: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((expected > np.float32(MASKED)) & np.isfinite(expected))


def of_tensor(expected: NDArray[Any], actual: NDArray[Any]) -> Score:
    if expected.shape != actual.shape:
        return Score()
    score = _sums(expected.astype(np.float32, copy=False).ravel(), actual.ravel())
    if math.isfinite(score.signal + score.noise):
        return score
    is_finite = np.isfinite(expected)  # a mask is infinite, or its square too large for float32
    score = _sums(expected[is_finite].astype(np.float64), actual[is_finite])
    return score if math.isfinite(score.noise) else Score(score.signal, math.inf)


def of_output(
    expected: NDArray[Any], actual: NDArray[Any], samples: list[str], real: NDArray[np.bool_] | None
) -> Score:
    """`real` broadcasts over the output, and is False for padding."""
    if expected.shape != actual.shape:
        return Score(reshaped=len(samples))
    used = np.broadcast_to(True if real is None else real, expected.shape)
    if expected.dtype.kind != "f":  # already a choice, such as a class
        return Score(choices=int(used.sum()), agreed=int((expected == actual)[used].sum()))
    score = Score()
    names = samples if expected.shape[:1] == (len(samples),) else [samples[0]]
    rows = (each.reshape(len(names), -1) for each in (expected, actual, used & is_used(expected)))
    for name, left, right, kept in zip(names, *rows, strict=True):
        if kept.any():
            left, right = left[kept].astype(np.float64), right[kept].astype(np.float64)
            is_broken = not np.isfinite(right).all()
            sums = _sums(left, right)
            noise, cosine = (math.inf, 0.0) if is_broken else (sums.noise, _cosine(left, right))
            score.add(Score(sums.signal, noise, 1, cosine, cosine, name, broken=name * is_broken))
    # Classes lie on the second axis of a map, and on the last of anything else.
    axis = 1 if expected.ndim > 3 else -1
    if expected.size and expected.ndim > (len(samples) > 1) and expected.shape[axis] > 1:
        one, other = (np.where(used, each, -np.inf).argmax(axis) for each in (expected, actual))
        same = np.asarray(one == other)[used.any(axis)]
        score.choices, score.agreed = same.size, int(same.sum())
    return score


def _cosine(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    one, both, other = (
        np.einsum("i,i", *each) for each in ((left, left), (left, right), (right, right))
    )
    lengths = math.sqrt(one) * math.sqrt(other)
    return min(1.0, float(both) / lengths) if lengths else float((left == right).all())


def _sums(expected: NDArray[Any], actual: NDArray[Any]) -> Score:
    with np.errstate(all="ignore"):
        # Not a dot product, for which BLAS would start threads beside ours.
        signal, noise = (np.einsum("i,i", each, each) for each in (expected, expected - actual))
    return Score(float(signal), float(noise))
