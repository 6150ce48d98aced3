"""Sums from which the measures of one tensor follow. They add up over batches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

EXACT = 150.0  # decibels, for no error at all; float32 ends near there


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


def of_tensor(expected: NDArray[Any], actual: NDArray[Any]) -> Score:
    if expected.shape != actual.shape:
        return Score()
    score = _sums(expected.astype(np.float32, copy=False).ravel(), actual.ravel())
    if math.isfinite(score.signal + score.noise):
        return score
    is_finite = np.isfinite(expected)  # a mask is infinite, or its square too large for float32
    score = _sums(expected[is_finite].astype(np.float64), actual[is_finite])
    return score if math.isfinite(score.noise) else Score(score.signal, math.inf)


def of_output(expected: NDArray[Any], actual: NDArray[Any], samples: list[str]) -> Score:
    if expected.shape != actual.shape:
        return Score(reshaped=len(samples))
    if not expected.size:
        return Score()
    if expected.dtype.kind != "f":  # already a choice, such as a class
        return Score(choices=expected.size, agreed=int((expected == actual).sum()))
    score = of_tensor(expected, actual)
    names = samples if expected.shape[:1] == (len(samples),) else [samples[0]]
    rows = (each.reshape(len(names), -1).astype(np.float64) for each in (expected, actual))
    for name, left, right in zip(names, *rows, strict=True):
        left, right = left[np.isfinite(left)], right[np.isfinite(left)]
        is_broken = not np.isfinite(right).all()
        cosine = 0.0 if is_broken else _cosine(left, right)
        score.add(Score(0, 0, 1, cosine, cosine, name, broken=name if is_broken else ""))
    # Classes lie on the second axis of a map, and on the last of anything else.
    axis = 1 if expected.ndim > 3 else -1
    if expected.ndim > (len(samples) > 1) and expected.shape[axis] > 1:
        same = expected.argmax(axis) == actual.argmax(axis)
        score.choices, score.agreed = same.size, int(same.sum())
    return score


def _cosine(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    lengths = math.sqrt(np.square(left).sum()) * math.sqrt(np.square(right).sum())
    return (
        min(1.0, float((left * right).sum()) / lengths) if lengths else float((left == right).all())
    )


def _sums(expected: NDArray[Any], actual: NDArray[Any]) -> Score:
    with np.errstate(all="ignore"):
        # Not a dot product, for which BLAS would start threads beside ours.
        signal, noise = (np.einsum("i,i", each, each) for each in (expected, expected - actual))
    return Score(float(signal), float(noise))
