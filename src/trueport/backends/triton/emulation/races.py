"""Which programs have touched each address, and whether the outcome depends on their order.

A stamp is a number for one access in the code, made by one program. Zero is none. Its lowest bit
says that a store has changed the element.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trueport.backends.triton.emulation.formats import Array
from trueport.backends.triton.emulation.ttir import Op
from trueport.backends.triton.log import FaultKind

_DEEDS = {"tt.load": "reads", "tt.store": "writes"}


class Races:
    def __init__(
        self,
        grid: tuple[int, int, int],
        accesses: Sequence[Op],
        report: Callable[[FaultKind, str, str], None],
    ) -> None:
        self.grid, self.accesses, self.report = grid, accesses, report
        self.is_possible = math.prod(grid) > 1
        self.shift = len(accesses).bit_length() + 1
        self.dtype = np.int32 if math.prod(grid) + 1 << self.shift < 2**31 else np.int64
        self.informed: Array | None = None  # programs that may have waited for another

    def stamps(self, programs: Array, access: int) -> Array:
        return np.asarray((programs << self.shift) + (1 << self.shift | access << 1), self.dtype)

    def access(self, stamps: Array) -> Array:
        return (stamps & (1 << self.shift) - 1) >> 1

    def differ(self, stamps: Array, others: Array) -> Array:
        """Where `others` are of another program."""
        return np.asarray((others != 0) & ((stamps ^ others) >> self.shift != 0))

    def inform(self, programs: Array) -> None:
        """These have read a lock, a flag or a counter, which may order whatever they do next."""
        if self.informed is None:
            self.informed = np.zeros(math.prod(self.grid), bool)
        self.informed[programs] = True

    def found(self, buffer: object, lanes: Array, stamps: Array, others: Array) -> None:
        if self.informed is not None:
            lanes = lanes & ~self.informed[(stamps >> self.shift) - 1]
        if lanes.any():
            lane = lanes.argmax()
            (program, op), (rival, other) = self._read(stamps[lane]), self._read(others[lane])
            first, second = (_DEEDS.get(each.name, "updates") for each in (other, op))
            deed = (
                f"has a race on {buffer}: program {rival} {first} an element at {other.place}, "
                f"and program {program} {second} it"
            )
            self.report("race", op.place, deed)

    def clash(self, buffer: object, op: Op, index: Array, stamps: Array, lost: Array) -> None:
        """Lanes of a single store were overwritten by other lanes, with other values."""
        places, last = np.unique(index[::-1], return_index=True)
        winners = stamps[::-1][last][np.searchsorted(places, index)]
        self.found(buffer, lost & (stamps != winners), stamps, winners)
        if (lost & (stamps == winners)).any():
            deed = (
                f"has a race on {buffer}: lanes of one store write different values to one element"
            )
            self.report("race", op.place, deed)

    def _read(self, stamp: Array) -> tuple[str, Op]:
        position = np.unravel_index((stamp >> self.shift) - 1, self.grid, order="F")
        axes = 3 if self.grid[2] > 1 else 2 if self.grid[1] > 1 else 1
        name = str(tuple(map(int, position[:axes])) if axes > 1 else position[0])
        return name, self.accesses[int(self.access(stamp))]


class Touches(NamedTuple):
    """The live lanes of one access, in a row."""

    places: Array | slice  # in the storage
    stamps: Array
    are_distinct: bool


class _Marks:
    """For each element the latest stamp, and one of another program if there has been any."""

    def __init__(self, races: Races, size: int) -> None:
        self.races, self.size = races, size
        self.latest: Array | None = None
        self.other: Array | None = None

    def add(self, touches: Touches, may_have_rivals: bool = True) -> None:
        places, stamps, are_distinct = touches
        displaced = [] if are_distinct else [stamps]
        if self.latest is None:
            self.latest = np.zeros(self.size, self.races.dtype)
        elif may_have_rivals and np.count_nonzero(earlier := self.latest[places]):
            displaced.append(earlier.copy())
        self.latest[places] = stamps
        now = stamps if are_distinct else self.latest[places]
        for each in displaced:
            if (lanes := self.races.differ(now, each)).any():
                if self.other is None:
                    self.other = np.zeros(self.size, self.races.dtype)
                self.other[_picked(places, lanes)] = each[lanes]

    def rivals(self, touches: Touches) -> Array | None:
        """For each lane a stamp of another program, or zero. None if all would be zero."""
        if self.latest is None or not np.count_nonzero(latest := self.latest[touches.places]):
            return None
        lanes = self.races.differ(touches.stamps, latest)
        if self.other is None:
            return latest * lanes if lanes.any() else None
        return np.where(lanes, latest, self.other[touches.places])


class Shadow:
    """Of one storage."""

    def __init__(self, races: Races, size: int) -> None:
        self.races = races
        self.loads, self.stores, self.updates = (_Marks(races, size) for _ in range(3))

    def load(self, buffer: object, touches: Touches) -> None:
        if (rivals := self.stores.rivals(touches)) is not None:
            lanes = rivals & 1 != 0
            if self.stores.other is not None:
                # Several have stored the same value, and this program may be one of them.
                lanes &= self.stores.other[touches.places] == 0
            self.races.found(buffer, lanes, touches.stamps, rivals)
        if (rivals := self.updates.rivals(touches)) is not None:
            # A look before an atomic only saves work. A look after it expects the final value.
            is_after = self.races.access(touches.stamps) > self.races.access(rivals)
            self.races.found(buffer, (rivals != 0) & is_after, touches.stamps, rivals)
        self.loads.add(touches)

    def store(self, buffer: object, touches: Touches, changes: Array) -> None:
        has_rivals = self._check(self.stores, buffer, touches, changes)
        self._check(self.loads, buffer, touches, changes)
        self._check(self.updates, buffer, touches, changes)
        marked = Touches(touches.places, touches.stamps | changes, touches.are_distinct)
        self.stores.add(marked, has_rivals)

    def update(self, buffer: object, touches: Touches, changes: Array) -> None:
        self._check(self.stores, buffer, touches, changes)
        self.updates.add(touches)

    def _check(self, marks: _Marks, buffer: object, touches: Touches, changes: Array) -> bool:
        if (rivals := marks.rivals(touches)) is not None:
            self.races.found(buffer, (rivals != 0) & changes, touches.stamps, rivals)
        return rivals is not None


def _picked(places: Array | slice, lanes: Array) -> Array:
    return np.flatnonzero(lanes) + places.start if isinstance(places, slice) else places[lanes]
