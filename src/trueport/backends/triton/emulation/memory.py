"""The tensors of a launch, and the check of every address against the tensor that it came from.

A pointer is its real address, with the number of its tensor in the high bits. So it keeps its
origin through any arithmetic, choice or loop, even where it strays into another tensor.
"""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from trueport.backends.triton.emulation.formats import Array, unsigned
from trueport.backends.triton.emulation.races import Races, Shadow
from trueport.backends.triton.emulation.ttir import Op
from trueport.backends.triton.log import CannotEmulateError, FaultError, FaultKind

Bounds = Callable[[torch.Tensor], tuple[int, int] | None]
Report = Callable[[FaultKind, str, str], None]  # the kind, the place, and what the kernel does

_PLAIN = torch.Tensor, torch.nn.Parameter
_TAG = 50
_HALF = 1 << _TAG - 1


@dataclass(eq=False)
class Storage:
    start: int
    size: int
    may_be_written: bool = False
    shadows: dict[int, Shadow] = field(default_factory=dict)  # by the width of the accesses


@dataclass(eq=False)
class Buffer:
    """A tensor that the kernel can point into."""

    name: str
    tensor: torch.Tensor
    storage: Storage
    tag: int
    low: int
    high: int
    is_read: bool = False
    is_written: bool = False

    def __str__(self) -> str:
        dtype = str(self.tensor.dtype).removeprefix("torch.")
        dtype = dtype.replace("bfloat", "bf").replace("float", "fp")
        return f"{self.name} ({dtype} {list(self.tensor.shape)})"


class Window:
    """The part of a buffer that may be touched, as elements of one width."""

    def __init__(self, buffer: Buffer, width: int) -> None:
        self.buffer, self.width, self.shift = buffer, width, np.array(width.bit_length() - 1)
        self.skipped = -((buffer.storage.start - buffer.low) // width)  # elements of the storage
        start = buffer.storage.start + self.skipped * width
        self.start = np.array(buffer.tag + start)
        self.size = max(0, (buffer.high - start) // width)
        self.cells: Array = np.empty(0, f"i{width}")
        if self.size and buffer.tensor.is_cpu:
            layout = {"data": (start, False), "shape": (self.size,), "typestr": f"<i{width}"}
            self.cells = np.asarray(SimpleNamespace(__array_interface__=layout | {"version": 3}))


# Where some lanes point: the window, an index into it for each lane, and which lanes those are.
Target = tuple[Window, Array, Array | None]


class Memory:
    def __init__(
        self, races: Races, report: Report, bounds: Bounds | None, poison: int, may_misalign: bool
    ) -> None:
        self.races, self.report, self.bounds = races, report, bounds
        self.poison, self.may_misalign = poison, may_misalign
        self.buffers: list[Buffer] = []
        self.storages: dict[tuple[int, int], Storage] = {}
        self.undefined: dict[str, None] = {}  # the places of loads that gave poison
        self.windows: dict[tuple[int, int], Window] = {}
        self.changes = 0  # grows whenever memory may have changed

    def add(self, name: str, tensor: torch.Tensor, may_be_written: bool) -> int:
        """Gives the pointer to its first element."""
        held = tensor.untyped_storage()
        start = tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()
        # An empty tensor has no address, whatever its storage.
        size = held.nbytes() if tensor.is_meta or tensor.data_ptr() else 0
        storage = self.storages.setdefault((start, size), Storage(start, size))
        storage.may_be_written |= may_be_written
        low, high = (self.bounds and self.bounds(tensor)) or (start, start + size)
        tag = len(self.buffers) + 1 << _TAG
        low, high = max(low, start), min(high, start + size)
        self.buffers.append(Buffer(name, tensor, storage, tag, low, high))
        return tag + tensor.data_ptr()

    def locate(
        self, op: Op, pointers: Array, mask: Array | None, width: int, verb: str
    ) -> list[Target]:
        """Where the live lanes point. Those out of bounds are reported, and left out."""
        number = (pointers.item(0) + _HALF >> _TAG) - 1
        if 0 <= number < len(self.buffers):
            window = self._window(number, width)
            index = self._index(op, window, pointers, mask, verb)
            if _largest(index) < window.size:
                return [(window, index, mask)]
            if mask is not None and _largest(index := index * mask) < window.size:
                return [(window, index, mask)]
        pointers, live = np.broadcast_arrays(pointers, True if mask is None else mask)
        return list(self._sort_out(op, pointers, live, width, verb))

    def _window(self, number: int, width: int) -> Window:
        if (number, width) not in self.windows:
            self.windows[number, width] = Window(self.buffers[number], width)
        return self.windows[number, width]

    def _index(self, op: Op, window: Window, pointers: Array, mask: Any, verb: str) -> Array:
        index: Array = pointers - window.start
        if self.may_misalign and (index & window.width - 1).any():
            is_off = index & window.width - 1 != 0
            if (is_off if mask is None else is_off & mask).any():
                deed = (
                    f"{verb}s {window.buffer} at an address that is no multiple of {window.width}"
                )
                self.report(_kind(verb), op.place, deed)
                raise FaultError(f"misaligned address at {op.place}")
        index >>= window.shift
        return index

    def _sort_out(
        self, op: Op, pointers: Array, live: Array, width: int, verb: str
    ) -> Iterator[Target]:
        if (is_bare := live & _is_bare(pointers)).any():
            pointers = self.tagged(pointers * live)
            if (is_bare & _is_bare(pointers)).any():
                raise CannotEmulateError(f"an address that lies in no tensor at {op.place}")
        numbers = (pointers + _HALF >> _TAG) - 1
        for number in np.unique(numbers[live]).tolist():
            if not 0 <= number < len(self.buffers):
                self.report(_kind(verb), op.place, f"{verb}s far outside all of its tensors")
                continue
            window, lanes = self._window(number, width), live & (numbers == number)
            index = self._index(op, window, pointers, lanes, verb)
            inside = lanes & (unsigned(index) < window.size)
            if (stray := index[lanes & ~inside]).size:
                self.report_stray(op, window, int(stray.min()), int(stray.max()), verb)
            if inside.any():
                yield window, index * inside, inside

    def report_stray(self, op: Op, window: Window, least: int, most: int, verb: str) -> None:
        self.report(_kind(verb), op.place, f"{verb}s {distance(window, least, most)}")

    def tagged(self, addresses: Array) -> Array:
        """Integers as pointers. A table of them may lead to tensors that are no arguments."""
        pointers = self._in_buffers(addresses)
        if not (unknown := pointers[_is_bare(pointers)]).size:
            return pointers
        for start, end, tensor in self._live_tensors:
            if (inside := (unknown >= start) & (unknown < end)).any():
                self.add("a tensor given by its address", tensor, may_be_written=True)
                self.buffers[-1].low, self.buffers[-1].high = start, end  # whichever view it was
                unknown = unknown[~inside]
        return self._in_buffers(addresses)

    def _in_buffers(self, addresses: Array) -> Array:
        pointers = addresses
        for buffer in self.buffers:
            inside = (pointers >= buffer.low) & (pointers < buffer.high)
            pointers = np.where(inside, pointers + buffer.tag, pointers)
        return pointers

    @cached_property
    def _live_tensors(self) -> list[tuple[int, int, torch.Tensor]]:
        found = (each for each in gc.get_objects() if type(each) in _PLAIN)
        plain = (each for each in found if each.is_cpu and each.layout == torch.strided)
        held = ((each.untyped_storage(), each) for each in plain)
        return [(one.data_ptr(), one.data_ptr() + one.nbytes(), each) for one, each in held]

    def shadow(self, window: Window) -> Shadow | None:
        storage = window.buffer.storage
        if not (storage.may_be_written and self.races.is_possible):
            return None
        if window.width not in storage.shadows:
            storage.shadows[window.width] = Shadow(self.races, storage.size // window.width)
        return storage.shadows[window.width]


def untagged(pointers: Array) -> Array:
    return np.asarray(pointers - (pointers + _HALF >> _TAG << _TAG))


def distance(window: Window, least: int, most: int) -> str:
    count, side = (
        (-least, "before the start") if least < 0 else (most + 1 - window.size, "past the end")
    )
    return f"{count} element{'s' * (count != 1)} {side} of {window.buffer}"


def _is_bare(pointers: Array) -> Array:
    """Addresses that come from no known tensor. The first page is never mapped."""
    return (pointers >= 4096) & (pointers < _HALF)


def _largest(index: Array) -> int:
    """A negative one counts as huge. `argmax` has a third of the overhead of `max`."""
    index = index.view(np.uint64)
    return int(index.item(index.argmax()))


def _kind(verb: str) -> FaultKind:
    return "out-of-bounds-read" if verb == "read" else "out-of-bounds-write"
