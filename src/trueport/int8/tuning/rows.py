"""Small weighted samples that stand for whole tensors.

A row is a token or a pixel. Rows that the outputs depend on, and rows with outliers, are drawn
more often and counted less, so that sums over the sample estimate sums over the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trueport.int8.tuning.linear import Floats, Linear
from trueport.onnx_graph.layers import Window

# A gradient is one random draw, so each row is taken to matter by this much of the mean at least.
_FLOOR = 0.25


class _Float16:
    """In FP16, which is still eight times as fine as INT8, and scaled to fit its range."""

    def __init__(self, numbers: Floats) -> None:
        self._exponent = max(-100, math.frexp(max(numbers.max(), -numbers.min()))[1] - 15)
        self._numbers = (numbers * np.float32(2.0**-self._exponent)).astype(np.float16)

    def widened(self) -> Floats:
        return np.multiply(self._numbers, 2.0**self._exponent, dtype=np.float32)


class PackedRows:
    """The rows of one batch. These are most of what a run holds."""

    def __init__(self, values: Floats, gradients: Floats, counts: Floats) -> None:
        self.values, self.gradients, self.counts = _Float16(values), _Float16(gradients), counts


@dataclass(frozen=True)
class Rows:
    values: Floats
    gradients: Floats  # of the layer's output, or of the tensor itself
    counts: Floats  # how many rows each stands for

    @staticmethod
    def join(parts: Sequence[PackedRows]) -> "Rows":
        return Rows(
            np.concatenate([each.values.widened() for each in parts]),
            np.concatenate([each.gradients.widened() for each in parts]),
            np.concatenate([each.counts for each in parts]),
        )

    def importance(self) -> Floats:
        """How much a unit of squared error in each row costs. The sum is 1."""
        energy = np.einsum("ij,ij->i", self.gradients, self.gradients)
        floor = _FLOOR * np.average(energy, weights=self.counts) or 1.0
        weights = self.counts * (energy + floor)
        return np.asarray(weights / weights.sum(), np.float32)

    def channel_importance(self) -> Floats:
        """The same for each column of the gradients. The sum is their whole energy."""
        energy = np.einsum("i,ij,ij->j", self.counts, self.gradients, self.gradients)
        return np.asarray(energy + (_FLOOR / 8 * energy.mean() or 1e-20), np.float32)

    def loss(self, errors: Floats) -> float:
        """The loss at the model's outputs, to first order, if the rows have these errors."""
        return float(self.counts @ np.square(np.einsum("ij,ij->i", self.gradients, errors)))


@dataclass(frozen=True)
class Product:
    """Some rows of the first factor of a MatMul, with all of the second."""

    first: Floats
    second: Floats
    gradients: Floats
    counts: Floats


def of_tensor(
    tensor: Floats, gradient: Floats, wanted: int, random: np.random.Generator
) -> PackedRows:
    axis = 1 if tensor.ndim > 3 else -1
    tensor, gradient = np.atleast_2d(tensor, gradient)
    places, counts = _draw(_peaks(tensor, axis), _energies(gradient, axis), wanted, random)
    return PackedRows(_take(tensor, axis, places), _take(gradient, axis, places), counts)


def of_layer(
    layer: Linear, data: Floats, gradient: Floats, wanted: int, random: np.random.Generator
) -> PackedRows:
    data, gradient = np.atleast_2d(data, gradient)
    peaks, energies = _peaks(data, layer.axis), _energies(gradient, layer.axis)
    if layer.node.op_type != "Conv":
        places, counts = _draw(peaks, energies, wanted, random)
        return PackedRows(_take(data, -1, places), _take(gradient, -1, places), counts)
    window = Window(layer.node, layer.shape[2:], data.shape[2:], gradient.shape[2:])
    padded = window.padded(peaks[:, None])
    peaks = np.max([padded[tap] for tap in window.taps()], axis=0)
    places, counts = _draw(peaks, energies, wanted, random)
    return PackedRows(window.patches(data, places), _take(gradient, 1, places), counts)


def of_product(
    first: Floats, second: Floats, gradient: Floats, wanted: int, random: np.random.Generator
) -> Product:
    def by_row(numbers: Floats) -> Floats:
        return numbers.reshape(-1, numbers.shape[-1])

    peaks, energies = by_row(_peaks(first, -1)).max(0), by_row(_energies(gradient, -1)).sum(0)
    places, counts = _draw(peaks, energies, wanted, random)
    return Product(first[..., places, :], second.copy(), gradient[..., places, :], counts)


def _peaks(tensor: Floats, axis: int) -> Floats:
    return np.asarray(np.maximum(tensor.max(axis), -tensor.min(axis)))


def _energies(gradient: Floats, axis: int) -> Floats:
    last = np.moveaxis(gradient, axis, -1)
    return np.asarray(np.einsum("...i,...i->...", last, last))


def _take(tensor: Floats, axis: int, places: NDArray[np.intp]) -> Floats:
    last = np.moveaxis(tensor, axis, -1)
    return last[np.unravel_index(places, last.shape[:-1])]


def _draw(
    peaks: Floats, energies: Floats, wanted: int, random: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """Priority sampling, which is unbiased and gives exactly as many as are wanted."""
    if peaks.size <= wanted:
        return np.arange(peaks.size), np.ones(peaks.size, np.float32)
    weights = np.full(peaks.size, 1 / peaks.size)
    for each in (peaks.ravel().astype(np.float64) ** 6, energies.ravel().astype(np.float64)):
        if 0 < (total := each.sum()) < np.inf:
            weights += each / total
    priorities = weights / (1 - random.random(weights.size))
    threshold, *kept = np.argpartition(priorities, -wanted - 1)[-wanted - 1 :]
    places = np.sort(kept)
    return places, np.maximum(1, priorities[threshold] / weights[places]).astype(np.float32)
