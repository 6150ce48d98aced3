"""The range of each tensor: what every format is read into and written from."""

import math
from dataclasses import dataclass, field

from trueport.errors import InputError

STEPS = 127  # INT8 steps from zero to the end of a range
SMALLEST_FULL_RANGE = 2.0**-95 * STEPS  # the scale 10000000, the first with eight digits
ABSURD_ABOVE = 1e8  # no activation of a trained model; masks of -1e9 and less are beyond it
ABSURD_BELOW = 1e-8
CLIPPED_SOFTMAX = 0.5
FP16_MAX = 65504.0


@dataclass
class Ranges:
    """The symmetric range of each tensor, in order.

    A range is 127 times the scale. A float64 holds that product exactly, so neither a format of
    scales nor a format of ranges loses a bit here.
    """

    amax: dict[str, float] = field(default_factory=dict)
    header: str | None = None  # the first line of a TensorRT cache
    asymmetric: list[str] = field(default_factory=list)  # tensors whose two ends differed
    conflicting: list[str] = field(default_factory=list)  # tensors that had several scales
    dropped: list[str] = field(default_factory=list)  # entries that are not one tensor's range

    def add(self, name: str, amax: float) -> None:
        if math.isnan(amax) or amax < 0:
            raise InputError(f"{name!r} has range {amax:g}, but a range is 0 or more")
        if self.amax.setdefault(name, abs(amax)) != amax:
            raise InputError(f"{name!r} has two ranges, {self.amax[name]:g} and {amax:g}")

    def add_ends(self, name: str, lowest: float, highest: float) -> None:
        if not lowest <= highest:
            raise InputError(f"{name!r} runs from {lowest:g} to {highest:g}, which is no range")
        self.add(name, max(abs(lowest), abs(highest)))
        if lowest != -highest:
            self.asymmetric.append(name)
