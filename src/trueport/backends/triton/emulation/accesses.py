"""Loads, stores and atomics. No lane touches memory before its address is checked."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from trueport.backends.triton.emulation import atomics
from trueport.backends.triton.emulation.analysis import Code, is_signal
from trueport.backends.triton.emulation.formats import Array, format_of, spread
from trueport.backends.triton.emulation.frames import Action, Frame
from trueport.backends.triton.emulation.memory import Target, untagged
from trueport.backends.triton.emulation.races import Touches
from trueport.backends.triton.emulation.ttir import Op


class _Lanes:
    """The live lanes of an access that point into one tensor, in a row."""

    def __init__(self, target: Target, shape: tuple[int, ...], stamps: Array) -> None:
        self.window, index, mask = target
        self.shape = (len(stamps), *shape)
        self.mask = None if mask is None else spread(mask, self.shape)
        self.index = self.of(index)
        self.stamps = stamps  # one for each program
        self.is_rising = not np.count_nonzero(self.index[1:] <= self.index[:-1])

    def of(self, array: Array) -> Array:
        array = spread(array, self.shape)
        return array.reshape(-1) if self.mask is None else array[self.mask]

    def places(self, offset: int = 0) -> Array | slice:
        """A slice if they are adjacent, which is several times faster."""
        first, last = self.index.item(0) + offset, self.index.item(-1) + offset
        if self.is_rising and last - first == len(self.index) - 1:
            return slice(first, last + 1)
        return self.index + offset if offset else self.index

    def touches(self) -> Touches:
        stamps = self.of(self.stamps.repeat(math.prod(self.shape[1:])).reshape(self.shape))
        return Touches(self.places(self.window.skipped), stamps, self.is_rising)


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
        return _Lanes(target, shape, frame.shared.memory.races.stamps(frame.programs, self.number))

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
            parts.append((lanes, self.format.decode(window.cells.take(index, mode="wrap"))))
            if not self.informs and (shadow := memory.shadow(window)):
                shape = index.shape if lanes is None else np.broadcast(index, lanes).shape
                row = self.lanes(frame, (window, index, lanes), shape[1:])
                shadow.load(window.buffer, row.touches())
        if parts and parts[0][0] is None:
            return [parts[0][1]]
        if parts and parts[0][0] is mask and mask is not None and other is not None:
            return [np.where(mask, parts[0][1], other)]
        result = self.poison(frame, pointers.ndim)
        if mask is not None and other is not None:
            result = np.where(mask, result, other)
        elif mask is not None:
            memory.undefined[self.op.place] = None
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
            places = lanes.places()
            if shadow := memory.shadow(window):
                shadow.store(window.buffer, lanes.touches(), window.cells[places] != bits)
            window.cells[places] = bits
            memory.changes += 1
            if not lanes.is_rising and (lost := window.cells[places] != bits).any():
                lost &= ~_alike(self.format.decode(window.cells[places]), self.format.decode(bits))
                stamps = lanes.touches().stamps
                memory.races.clash(window.buffer, self.op, lanes.index, stamps, lost)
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
                result[np.ones(lanes.shape, bool) if lanes.mask is None else lanes.mask] = found
            elif shadow := memory.shadow(window):
                shadow.update(window.buffer, lanes.touches(), changes)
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
            frame.shared.wait(True)
        return [seen]


def _alike(first: Array, second: Array) -> Array:
    """Though their bits differ: the two zeros, and any two NaNs."""
    return np.asarray((first == second) | ((first != first) & (second != second)))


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
