"""For one layer: how its weights are rounded, its bias correction, and the loss that remains."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trueport.int8.qdq.saturation import NO_PAIRS, Pairs
from trueport.int8.ranges import STEPS
from trueport.int8.tuning.linear import Floats, Linear, by_input, multiply
from trueport.int8.tuning.optimization.smoothing import Smoothed
from trueport.int8.tuning.rows import Rows

_BLOCK = 64
_DAMPING = 0.3  # of each variance: there are about as few rows as inputs
_WIDEST = 768  # inputs that make up for each other; the time grows with their cube
_WORTH_TRYING, _WORTH_KEEPING = 0.15, 0.05  # shares of the layer's error


@dataclass(frozen=True)
class Rounded:
    loss: float
    correction: Floats | None  # added to the bias
    nudges: NDArray[np.int8] | None  # added to the nearest codes


def choose(layer: Linear, rows: Rows, smoothed: Smoothed, compensates: bool) -> Rounded:
    """Each remedy is fitted to the rows of most samples, and kept if it helps on the others."""
    scale = layer.spread(smoothed.scale)
    exact = smoothed.turned((rows.values - layer.spread(smoothed.shift)) / scale)
    seen, matrix = smoothed.rounded(exact), layer.matrix()
    matrix = smoothed.turned(np.ascontiguousarray(matrix) * by_input(matrix, scale))
    step, wanted = layer.steps(matrix), multiply(exact, matrix)
    weights, columns = rows.importance(), rows.channel_importance()
    cut = len(exact) - len(exact) // 4 if len(exact) > 3 else 0
    fit, check = slice(cut or None), slice(cut, None)

    def cost(errors: Floats) -> float:
        return float(weights[check] @ np.square(errors[check]) @ columns)

    def mean(errors: Floats, part: slice = fit) -> Floats:
        return np.asarray(weights[part] @ errors[part] / weights[part].sum())

    nearest = np.rint(matrix / step)
    rounded = nearest * step
    errors, nudges = wanted - multiply(seen, rounded), None
    if compensates and len(matrix) == 1:
        before = cost(errors - mean(errors))
        centred = seen - mean(seen)
        own = weights[check] @ np.square(multiply(centred[check], matrix - rounded)) @ columns
        if own > _WORTH_TRYING * before:
            fitted = centred[fit] * np.sqrt(weights[fit, None])
            codes = compensated(matrix[0] / step[0], fitted, layer.pairs)
            other = wanted - multiply(seen, codes * step)
            if cost(other - mean(other)) < (1 - _WORTH_KEEPING) * before:
                errors, nudges = other, (codes - nearest).astype(np.int8)
    correction = mean(errors, slice(None)) if cost(errors - mean(errors)) < cost(errors) else None
    errors = errors if correction is None else errors - correction
    # Compensation flatters the rows that it was fitted to.
    honest = 1.0 if nudges is None else _optimism(errors, weights, columns, check)
    return Rounded(rows.loss(errors) * honest, correction, nudges)


def _optimism(errors: Floats, weights: Floats, columns: Floats, check: slice) -> float:
    costs = np.square(errors) @ columns
    overall = np.average(costs, weights=weights)
    return max(1.0, float(np.average(costs[check], weights=weights[check]) / (overall or 1)))


def compensated(matrix: Floats, rows: Floats, pairs: Pairs = NO_PAIRS) -> Floats:
    """Round one input's weights after another, each making up for the errors before it (GPTQ).

    `matrix` is in steps. Each output's largest weight and pair keep their codes, and so its scale.
    """
    is_free = np.ones(matrix.shape, np.float32)
    outputs = np.arange(len(matrix))
    is_free[outputs, np.abs(matrix).argmax(1)] = 0
    if pairs.first.size:
        largest = pairs.sums(matrix).argmax(1)
        is_free[outputs, [pairs.first[largest], pairs.second[largest]]] = 0
    count = -(-matrix.shape[1] // _WIDEST)
    parts = (np.array_split(each, count, axis=1) for each in (matrix, rows, is_free))
    codes = np.concatenate([_compensated(*part) for part in zip(*parts, strict=True)], axis=1)
    pairs.limit(codes)
    return codes


def _compensated(matrix: Floats, rows: Floats, is_free: Floats) -> Floats:
    covariance = (rows.T @ rows).astype(np.float64)
    variances = covariance.diagonal().copy()
    order = np.argsort(variances, kind="stable")  # the last goes first
    np.fill_diagonal(covariance, variances * (1 + _DAMPING) + (variances.mean() or 1) / 100)
    lower = np.linalg.cholesky(covariance[order][:, order])
    feedback = np.ascontiguousarray((lower / lower.diagonal()).T, np.float32)
    exact, is_free = (np.ascontiguousarray(each.T)[order] for each in (matrix, is_free))
    codes, errors = np.empty_like(exact), np.empty_like(exact)
    for end in range(len(exact), 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        carried = feedback[start:end, end:] @ errors[end:]
        for place in reversed(range(start, end)):
            push = (
                carried[place - start] + feedback[place, place + 1 : end] @ errors[place + 1 : end]
            )
            np.rint(exact[place] + push * is_free[place]).clip(-STEPS, STEPS, out=codes[place])
            errors[place] = exact[place] - codes[place]
    return codes[np.argsort(order)].T
