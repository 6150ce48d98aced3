"""A figure of fidelity, and the sums that it follows from."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Figure:
    """1 for the float model itself, and less for a worse one."""

    name: str
    value: float
    standard_error: float = 0.0


class Tally:
    """What was earned of a total, batch by batch. The batches' scatter gives the standard error."""

    def __init__(self) -> None:
        self.batches, self.earned, self.total = 0, 0.0, 0.0
        self._products = np.zeros((2, 2))

    def add(self, earned: float, total: float) -> None:
        self.batches += 1
        self.earned, self.total = self.earned + float(earned), self.total + float(total)
        self._products += np.outer([earned, total], [earned, total])

    def figure(self, name: str) -> Figure | None:
        if not self.total:
            return None
        value = self.earned / self.total
        with np.errstate(all="ignore"):
            scatter = max(0.0, float([1, -value] @ self._products @ [1, -value]))
        scatter *= self.batches / (self.batches - 1) if self.batches > 1 else 0
        return Figure(name, value, math.sqrt(scatter) / self.total)
