"""For a tensor that layers with weights read: its range, and SmoothQuant with its strength."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from trueport.int8.ranges import STEPS
from trueport.int8.statistics.jit import compiled
from trueport.int8.tuning.linear import Floats, Linear
from trueport.int8.tuning.optimization.grids import Grid, column_errors, tightened
from trueport.int8.tuning.per_token import BLOCKS, rotated, token_peaks
from trueport.int8.tuning.rows import Rows

# Of the median. A channel that was quiet in calibration may not stay so.
_QUIETEST = 0.5
_PEAK_COST = 4  # a channel's peak is a feature that fired, and matters more than the usual row
_PER_TOKEN_GAIN = 0.4  # the share of the error that it must remove
_SAMPLED_OUTPUTS = 1024


@dataclass(frozen=True)
class Repairs:
    """When tokens may get scales of their own, which costs nodes at run time."""

    tolerance: float  # the error of a tensor that needs none
    rotation_share: float  # of its layers' multiply-adds, that a rotation may add


@dataclass(frozen=True)
class Constraints:
    """What may be done to the tensor."""

    strengths: Sequence[float]
    can_centre: bool  # subtract each channel's mean
    can_offset: bool  # move a lopsided range to the middle of the symmetric codes
    is_symmetric: bool
    least_gain: float  # the share of the error that a change must remove
    repairs: Repairs | None = None


@dataclass(frozen=True)
class Smoothed:
    """The layers read (tensor - shift) / scale on the grid."""

    strength: float | None
    scale: Floats
    shift: Floats
    grid: Grid
    rotation: int | None = None  # with one, each token is then rotated and divided by its peak

    def turned(self, rows: Floats) -> Floats:
        return rotated(rows, self.rotation or 1)

    def rounded(self, rows: Floats) -> Floats:
        if not self.rotation:
            return self.grid.rounded(rows)
        peaks = token_peaks(rows)
        return self.grid.rounded(rows / peaks) * peaks

    @property
    def is_neutral(self) -> bool:
        return self.strength is None and not self.shift.any()


class _Reader:
    """The error of one layer's output, with the errors of its inputs taken as independent."""

    def __init__(self, layer: Linear, rows: Rows, ends: Floats, probed: float) -> None:
        self.layer, self.values, self.weights = layer, rows.values, rows.importance()
        self.rows = len(rows.values)
        self.matrix = np.ascontiguousarray(layer.matrix())
        self.outputs = rows.channel_importance().reshape(self.matrix.shape[:2])
        self.inputs = (self.outputs[:, None] @ np.square(self.matrix)).ravel()
        self.mean = self.weights @ rows.values
        self.variance = self.weights @ np.square(rows.values - self.mean)
        # The rows miss most peaks of single channels, so those count as rows of their own.
        peaks = np.repeat(ends.reshape(-1, ends.shape[-1]), layer.taps, axis=1)
        peaks = np.broadcast_to(peaks, (len(peaks), self.mean.size))
        weights = np.full(len(peaks), _PEAK_COST * probed / rows.counts.sum(), np.float32)
        self.values = np.concatenate([self.values, peaks])
        self.weights = np.concatenate([self.weights, weights])

    def by_channel(self, row: Floats) -> Floats:
        return np.asarray(row.reshape(-1, self.layer.taps).mean(1))

    def activation_error(self, centre: Floats, scale: Floats, grid: Grid) -> float:
        centre, scale = self.layer.spread(centre), self.layer.spread(scale)
        errors = column_errors(self.values, self.weights, centre, scale, grid.codes)
        return float(self.inputs @ errors)

    def per_token_error(self, smoothed: Smoothed) -> float:
        """Of the activations and the weights together. Nothing is clipped."""
        rows = smoothed.turned((self.values[: self.rows] - smoothed.shift) / smoothed.scale)
        weights, scale = self.weights[: self.rows], smoothed.scale
        own = weights @ np.square(token_peaks(rows)[:, 0]) * (self.inputs @ np.square(scale))
        some = slice(None, None, 1 + self.outputs.size // _SAMPLED_OUTPUTS)
        peaks = token_peaks(smoothed.turned(self.matrix[0, some] * scale))[:, 0]
        noise = np.average(np.square(peaks), weights=self.outputs[0, some]) * self.outputs.sum()
        spread = weights @ np.square(rows - weights @ rows).sum(1)
        return float(own + noise * spread) / (12 * STEPS**2)

    def weight_error(self, scale: Floats) -> float:
        scale = self.layer.spread(scale).reshape(len(self.matrix), -1)
        noise = (self.outputs * np.square(_peaks(self.matrix, scale) / STEPS)).sum(1) / 12
        return float(noise @ (self.variance.reshape(scale.shape) / np.square(scale)).sum(1))


def choose(
    layers: Sequence[tuple[Linear, Rows]], ends: Floats, probed: float, constraints: Constraints
) -> Smoothed:
    """`ends` has each channel's extremes in groups of samples, of which the rows saw `probed`."""
    low, high = ends.min((0, 1)), ends.max((0, 1))
    readers = [_Reader(*each, ends, probed) for each in layers]
    channels = readers[0].by_channel(readers[0].mean).size
    ones, zeros = np.ones(channels, np.float32), np.zeros(channels, np.float32)
    pull = np.sqrt(np.sum([each.by_channel(each.inputs) for each in readers], axis=0))
    mean = np.mean([each.by_channel(each.mean) for each in readers], axis=0)

    def activation_error(centre: Floats, scale: Floats, grid: Grid) -> float:
        return sum(each.activation_error(centre, scale, grid) for each in readers)

    def attempt(centre: Floats, strength: float | None, offsets: bool) -> tuple[float, Smoothed]:
        scale = ones if strength is None else _scale(_reach(ends - centre), pull, strength)
        span = float(((low - centre) / scale).min()), float(((high - centre) / scale).max())
        whole = Grid.covering(*span, constraints.is_symmetric and not offsets)
        grid, error = tightened(whole, partial(activation_error, centre, scale))
        error += sum(each.weight_error(scale) for each in readers)
        if constraints.is_symmetric and offsets:
            step, least, _ = grid.codes
            centre = centre + scale * step * (least + 128)
            grid = Grid.covering(0, float(step) * STEPS, is_symmetric=True)
        return error, Smoothed(strength, scale, centre, grid)

    error, plain = attempt(zeros, None, offsets=False)
    options = [(error * (1 - constraints.least_gain), plain)]
    for centre, strength in product(
        [zeros, mean][: 1 + constraints.can_centre], constraints.strengths
    ):
        options.append(attempt(centre, strength, constraints.can_offset))
    error, best = min(options, key=lambda option: option[0])
    if (repairs := constraints.repairs) and error > repairs.tolerance:
        centres = [zeros, mean][: 1 + constraints.can_centre]
        tried = _per_token(readers, centres, pull, repairs, constraints)
        best = min([(error * (1 - _PER_TOKEN_GAIN), best), *tried], key=lambda option: option[0])[1]
    return best


def _per_token(
    readers: Sequence[_Reader],
    centres: Sequence[Floats],
    pull: Floats,
    repairs: Repairs,
    constraints: Constraints,
) -> Iterator[tuple[float, Smoothed]]:
    """After a rotation, a token's peak follows its energy, so that is what smoothing levels."""
    widest = repairs.rotation_share * sum(each.outputs.size for each in readers)
    block = max(each for each in BLOCKS if each == 1 or (each <= widest and not pull.size % each))
    grid, first = Grid(-1.0, 1.0, constraints.is_symmetric), readers[0]
    for centre, strength in product(centres, (None, 0.5)):
        spread = np.sqrt(first.variance + np.square(first.mean - centre))
        scale = _scale(spread, pull, strength) if strength else np.ones_like(centre)
        smoothed = Smoothed(strength, scale, centre, grid, block)
        error = sum(each.per_token_error(smoothed) for each in readers)
        yield error * (1 - constraints.least_gain * smoothed.is_neutral), smoothed


def of_tensor(rows: Rows, low: float, high: float, is_symmetric: bool) -> Grid:
    """The range of a tensor that no such layer reads."""
    weights, columns = rows.importance(), rows.channel_importance()
    centre, scale = np.zeros_like(columns), np.ones_like(columns)

    def cost(grid: Grid) -> float:
        return float(columns @ column_errors(rows.values, weights, centre, scale, grid.codes))

    return tightened(Grid.covering(low, high, is_symmetric), cost)[0]


def floored(sizes: Floats) -> Floats:
    """In units of the median, and never near zero."""
    alive = sizes[sizes > sizes.max() * 2.0**-16]
    return np.maximum(sizes / np.median(alive), _QUIETEST) if alive.size else np.ones_like(sizes)


def _reach(ends: Floats) -> Floats:
    """Each channel's peak in half of the samples, so that the other half tests the scales.

    With every peak levelled exactly, new data would overshoot the range in some channel.
    """
    reach, other = (np.abs(half).max((0, 1)) for half in (ends[::2], ends[len(ends) > 1 :: 2]))
    return np.asarray(np.maximum(reach, np.quantile(other[reach <= np.median(reach)], 0.95)))


def _scale(reach: Floats, pull: Floats, strength: float) -> Floats:
    return np.asarray(floored(reach) ** strength / floored(pull) ** (1 - strength), np.float32)


@compiled
def _peaks(matrix: Floats, scale: Floats) -> Floats:
    """Each output's largest weight after scaling. Magnitudes sort as their bits, which is fast."""
    peaks, scaled = np.zeros(matrix.shape[:2], np.int32), np.empty(matrix.shape[2], np.float32)
    bits = scaled.view(np.int32)
    for group, output in np.ndindex(matrix.shape[:2]):
        row, factors, peak = matrix[group, output], scale[group], np.int32(0)
        for column in range(row.size):
            scaled[column] = abs(row[column] * factors[column])
        for column in range(row.size):
            peak = max(peak, bits[column])
        peaks[group, output] = peak
    return peaks.view(np.float32)
