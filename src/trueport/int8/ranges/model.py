"""The one model of ranges that every format is read into and written from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from trueport.errors import InputError
from trueport.int8.ranges.text import Source

STEPS = 127  # INT8 steps from zero to the end of a range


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


@dataclass(frozen=True, kw_only=True)
class Format:
    """One kind of range file. `read` and `write` raise InputError."""

    recognise: Callable[[Source], bool]
    read: Callable[[Source], Ranges]
    write: Callable[[Ranges], str]
