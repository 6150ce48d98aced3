"""The values that INT8 can hold, and the search for the range that costs least."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trueport.int8.qdq.passes.insertion import unsigned_grid
from trueport.int8.ranges import STEPS
from trueport.int8.statistics.jit import compiled
from trueport.int8.tuning.linear import Floats

_SHRINK, _MOST_SHRINKS = 0.84, 24
# Rounding errors average out over channels and tokens. Those of clipping all point one way.
_CLIPPING_COST = np.float32(4)


@dataclass(frozen=True)
class Grid:
    low: float
    high: float
    is_symmetric: bool

    @staticmethod
    def covering(low: float, high: float, is_symmetric: bool) -> "Grid":
        peak = max(-low, high)
        if is_symmetric or peak <= 0:
            return Grid(-(peak or 1.0), peak or 1.0, is_symmetric)
        return Grid(min(low, 0.0), max(high, 0.0), is_symmetric)

    @property
    def codes(self) -> tuple[np.float32, np.float32, np.float32]:
        """The step, and the least and the greatest number of steps from zero."""
        symmetric = self.high / STEPS, 128
        step, zero = symmetric if self.is_symmetric else unsigned_grid(self.low, self.high)
        return np.float32(step), np.float32(-zero), np.float32(255 - zero)

    def rounded(self, values: Floats) -> Floats:
        step, least, greatest = self.codes
        codes = np.rint(values / step)
        return np.asarray(codes.clip(least, greatest, out=codes) * step)


def tightened(grid: Grid, cost: Callable[[Grid], float], least: float = 0.0) -> tuple[Grid, float]:
    """Draw in the longer end while that pays, then the other. `least` bounds the upper end."""
    best, lowest = grid, cost(grid)
    ends = [(_SHRINK, _SHRINK)] if grid.is_symmetric else [(1, _SHRINK), (_SHRINK, 1)]
    for below, above in ends if grid.high >= -grid.low else ends[::-1]:
        for _ in range(_MOST_SHRINKS):
            trial = Grid(best.low * below, best.high * above, grid.is_symmetric)
            if trial == best or trial.high < least or (price := cost(trial)) >= lowest:
                break
            best, lowest = trial, price
    return best, lowest


@compiled
def column_errors(
    rows: Floats,
    weights: Floats,
    centre: Floats,
    scale: Floats,
    codes: tuple[np.float32, np.float32, np.float32],
) -> Floats:
    """Weighted sums of squared errors, if (rows - centre) / scale is put on a grid."""
    step, least, greatest = codes
    sums, inverse = np.zeros(rows.shape[1], np.float32), np.float32(1) / (scale * step)
    for place in range(len(rows)):
        row, weight = rows[place], weights[place]
        for column in range(row.size):
            exact = (row[column] - centre[column]) * inverse[column]
            inside = exact if exact > least else least
            inside = inside if inside < greatest else greatest
            rounding, clipping = np.rint(inside) - inside, exact - inside
            sums[column] += weight * (rounding * rounding + _CLIPPING_COST * clipping * clipping)
    sums /= inverse * inverse
    return sums
