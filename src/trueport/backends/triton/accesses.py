"""Loads, stores and atomics. No lane touches memory before its address is checked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trueport.backends.triton import atomics
from trueport.backends.triton.analysis import Code, is_signal
from trueport.backends.triton.formats import Array, format_of, spread
from trueport.backends.triton.frames import Action, Frame
from trueport.backends.triton.memory import Target, Window, live_lanes, untagged
from trueport.backends.triton.ttir import Op


@dataclass
class _Lanes:
    """The live lanes of an access that point into one tensor, in a row."""

    window: Window
    index: Array
    stamps: Array
    shape: tuple[int, ...]
    mask: Array | None

    def of(self, array: Array) -> Array:
        return live_lanes(array, self.shape, self.mask)

    def is_rising(self) -> bool:
        return bool((self.index[1:] > self.index[:-1]).all())

    def places(self, is_rising: bool, offset: int = 0) -> Array | slice:
        """A slice if they are adjacent, which is several times faster."""
        first, last = self.index.item(0) + offset, self.index.item(-1) + offset
        if is_rising and last - first == len(self.index) - 1:
            return slice(first, last + 1)
        return self.index + offset if offset else self.index


class _Access:
    def __init__(self, op: Op, code: Code) -> None:
        self.op, self.number = op, code.accesses.index(op)
        self.format = format_of(op.operands[0].pointee)
        self.width = self.format.bits.itemsize
        self.informs = is_signal(op) and any(each in code.used for each in op.results)

    def targets(self, frame: Frame, pointers: Array, mask: Array | None, verb: str) -> list[Target]:
        if mask is not None:
            if not (count := np.count_nonzero(mask)):
                return []
            mask = None if count == mask.size else mask
        return frame.shared.memory.locate(self.op, pointers, mask, self.width, verb)

    def lanes(self, frame: Frame, target: Target, shape: tuple[int, ...]) -> _Lanes:
        window, index, mask = target
        shape = (len(frame.programs), *shape)
        stamps = frame.shared.memory.races.stamps(frame.programs, self.number)
        stamps = live_lanes(stamps.reshape(-1, *[1] * (len(shape) - 1)), shape, mask)
        return _Lanes(window, live_lanes(index, shape, mask), stamps, shape, mask)

    def written(self, frame: Frame, pointers: Array, mask: Array | None) -> Iterator[_Lanes]:
        for target in self.targets(frame, pointers, mask, "write"):
            target[0].buffer.is_written = True
            yield self.lanes(frame, target, self.op.operands[0].shape)

    def poison(self, frame: Frame, rank: int) -> Array:
        return self.format.poison(frame.shared.memory.poison).reshape([1] * rank)

    def load(
        self, frame: Frame, pointers: Array, mask: Array | None = None, other: Array | None = None
    ) -> Sequence[Array]:
        memory = frame.shared.memory
        if self.informs:
            memory.races.inform(frame.programs)
        targets = self.targets(frame, pointers, mask, "read")
        parts = []
        for window, index, lanes in targets:
            window.buffer.is_read = True
            parts.append((lanes, self.format.decode(window.cells.take(index))))
            if not self.informs and (shadow := memory.shadow(window)):
                shape = np.broadcast_shapes(index.shape, () if lanes is None else lanes.shape)
                row = self.lanes(frame, (window, index, lanes), shape[1:])
                shadow.load(window.buffer, row.places(row.is_rising(), window.skipped), row.stamps)
        if parts and parts[0][0] is None:
            return [parts[0][1]]
        if parts and parts[0][0] is mask and mask is not None and other is not None:
            return [np.where(mask, parts[0][1], other)]
        result = self.poison(frame, pointers.ndim)
        if mask is not None and other is not None:
            result = np.where(mask, result, other)
        for lanes, values in parts:
            assert lanes is not None
            result = np.where(lanes, values, result)
        return [result]

    def store(
        self, frame: Frame, pointers: Array, values: Array, mask: Array | None = None
    ) -> Sequence[Array]:
        memory = frame.shared.memory
        for lanes in self.written(frame, pointers, mask):
            window, bits = lanes.window, lanes.of(self.format.encode(values))
            is_rising = lanes.is_rising()
            places = lanes.places(is_rising)
            if shadow := memory.shadow(window):
                changes = window.cells[places] != bits
                marked = lanes.places(is_rising, window.skipped)
                shadow.store(window.buffer, marked, lanes.stamps, changes)
            window.cells[places] = bits
            memory.changes += 1
            if not is_rising and (lost := window.cells[places] != bits).any():
                lost &= self.format.decode(window.cells[places]) != self.format.decode(bits)
                memory.races.clash(window.buffer, self.op, lanes.index, lanes.stamps, lost)
        return ()

    def update(
        self, frame: Frame, pointers: Array, mask: Array | None, *operands: Array
    ) -> Sequence[Array]:
        memory = frame.shared.memory
        result = self.poison(frame, pointers.ndim)
        if self.informs:
            result = spread(result, (len(frame.programs), *self.op.operands[0].shape)).copy()
        for lanes in self.written(frame, pointers, mask):
            window = lanes.window
            window.buffer.is_read = True
            before = window.cells[lanes.index]
            values = [lanes.of(each) for each in operands]
            found = atomics.apply(self.op, window.cells, lanes.index, values, self.informs)
            changes = window.cells[lanes.index] != before
            memory.changes += bool(changes.any())
            if self.informs:
                where: Any = np.ones(1, bool) if lanes.mask is None else lanes.mask
                result[spread(where, lanes.shape)] = found
            elif shadow := memory.shadow(window):
                shadow.update(window.buffer, lanes.index + window.skipped, lanes.stamps, changes)
        if self.informs:
            memory.races.inform(frame.programs)
        return [result][: len(self.op.results)]

    def modify(
        self, frame: Frame, pointers: Array, values: Array, mask: Array | None = None
    ) -> Sequence[Array]:
        return self.update(frame, pointers, mask, values)

    def swap(self, frame: Frame, pointers: Array, *operands: Array) -> Sequence[Array]:
        return self.update(frame, pointers, None, *operands)

    def poll(self, frame: Frame, pointers: Array, wanted: Array, *limit: Array) -> Sequence[Array]:
        frame.shared.memory.races.inform(frame.programs)
        while not (seen := self.load(frame, pointers)[0] == wanted).all() and not limit:
            frame.shared.wait()
        return [seen]


BUILDERS: dict[str, Callable[[Op, Code], Action]] = {
    "tt.load": lambda op, code: _Access(op, code).load,
    "tt.store": lambda op, code: _Access(op, code).store,
    "tt.atomic_load": lambda op, code: _Access(op, code).load,
    "tt.atomic_store": lambda op, code: _Access(op, code).modify,
    "tt.atomic_rmw": lambda op, code: _Access(op, code).modify,
    "tt.atomic_cas": lambda op, code: _Access(op, code).swap,
    "tt.atomic_poll": lambda op, code: _Access(op, code).poll,
    "tt.int_to_ptr": lambda op, code: lambda frame, x: [frame.shared.memory.tagged(x)],
    "tt.ptr_to_int": lambda op, code: lambda frame, x: [untagged(x)],
}
