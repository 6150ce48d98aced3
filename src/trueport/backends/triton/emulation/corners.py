"""The addresses of a launch at its full size, from a few of its programs and with no memory.

Whatever is loaded is unknown, and so is all that follows from it. An unknown value is None. Only
accesses that are certain to happen are checked.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from trueport.backends.triton.emulation.arithmetic import FUNCTIONS
from trueport.backends.triton.emulation.control import trip_counts
from trueport.backends.triton.emulation.formats import Array, format_of
from trueport.backends.triton.emulation.frames import Action, Body, Frame, Shared, either, picked
from trueport.backends.triton.emulation.memory import Memory, Window, distance
from trueport.backends.triton.emulation.translation import Step, Translation, general
from trueport.backends.triton.emulation.ttir import Op, Value
from trueport.backends.triton.log import CannotEmulateError, FaultError

_ROUNDS = 16  # of a `while` loop
_SKIPPED = "tt.dot", "tt.dot_scaled", "tt.print", "tt.assert", "tt.int_to_ptr", "tt.ptr_to_int"
_MASK_AT = {
    "tt.load": 1,
    "tt.atomic_load": 1,
    "tt.store": 2,
    "tt.atomic_store": 2,
    "tt.atomic_rmw": 2,
}
_MAY_WRAP = "arith.addi", "arith.subi", "arith.muli", "arith.shli", "arith.trunci"


class _UnknownWayError(Exception):
    """Whether the function goes on depends on an unknown value."""


class Addresses(Memory):
    has_wrapped = False

    def report_stray(self, op: Op, window: Window, least: int, most: int, verb: str) -> None:
        # Hashes wrap on purpose. An offset that wraps lands far away, or before a huge tensor.
        is_far = max(-least, most - window.size) > 2**16 or (least < 0 and window.size >= 2**31)
        if self.has_wrapped and is_far:
            deed = f"overflows a 32-bit offset, and {verb}s {distance(window, least, most)}"
            self.report("offset-overflow", op.place, deed)
        else:
            super().report_stray(op, window, least, most, verb)


class Outline(Translation):
    def step(self, op: Op) -> Step:
        unknown = dict.fromkeys(op.results)
        if op.name in _SKIPPED:
            return lambda frame: frame.update(unknown)
        if op in self.code.accesses:
            step, needed = general(_access(op), op), []
        elif op.name in ("scf.for", "scf.while"):
            build = _ends_of_loop if op.name == "scf.for" else _start_of_loop
            step = general(build(op, *map(self.body, op.regions)), op)
            needed = op.operands[:3] if op.name == "scf.for" else []
        else:
            step = super().step(op)
            needed = [] if op.name == "tt.call" else _inputs(op)
        may_wrap = op.name in _MAY_WRAP and op.results[0].element == "i32"

        def guarded(frame: Frame) -> None:
            if any(frame[each] is None for each in needed):
                return frame.update(unknown)
            try:
                step(frame)
            except (CannotEmulateError, _UnknownWayError):
                return frame.update(unknown)
            if may_wrap and _has_wrapped(op, frame):
                assert isinstance(frame.shared.memory, Addresses)
                frame.shared.memory.has_wrapped = True
            return None

        return guarded

    def exit(self, op: Op, bodies: dict[str, Body]) -> Callable[[Frame], Sequence[Any]]:
        leave = super().exit(op, bodies)

        def guarded(frame: Frame) -> Sequence[Any]:
            if op.name == "cf.cond_br" and frame[op.operands[0]] is None:
                raise _UnknownWayError
            return leave(frame)

        return guarded


def run(
    outline: Outline, arguments: Sequence[Array], grid: tuple[int, int, int], memory: Addresses
) -> None:
    x, y, z = grid
    corners = itertools.product({0, x - 1}, {0, y - 1}, {0, z - 1})
    programs = {i + x * (j + y * k) for i, j, k in corners}
    # An offset may have wrapped all the way round by the last program.
    programs |= {(math.prod(grid) - 1) * eighth // 8 for eighth in range(8)}
    with np.errstate(all="ignore"), suppress(_UnknownWayError, FaultError):
        outline.run(Frame(Shared(grid, memory), np.array(sorted(programs))), arguments)


def _inputs(op: Op) -> list[Value]:
    """With what the region of a reduction takes from outside."""
    if op.name == "scf.if":
        return op.operands
    ops = list(op.walk())
    inner = {value for each in ops for value in each.results}
    inner |= {v for each in ops for region in each.regions for b in region for v in b.arguments}
    return [value for each in ops for value in each.operands if value not in inner]


def _has_wrapped(op: Op, frame: Frame) -> bool:
    operands = [frame[each].astype(np.int64) for each in op.operands]
    exact = FUNCTIONS[op.name](*operands) if op.name in FUNCTIONS else operands[0]
    return bool((exact != frame[op.results[0]]).any())


def _access(op: Op) -> Action:
    width = format_of(op.operands[0].pointee).bits.itemsize
    verb = "read" if op.name in ("tt.load", "tt.atomic_load", "tt.atomic_poll") else "write"
    at = _MASK_AT.get(op.name, len(op.operands))

    def check(frame: Frame, *operands: Any) -> Sequence[None]:
        pointers, masks = operands[0], operands[at : at + 1]
        if all(each is not None for each in (pointers, *masks)):
            frame.shared.memory.locate(op, pointers, masks[0] if masks else None, width, verb)
        return [None] * len(op.results)

    return check


def _stride(op: Op, argument: Value, yielded: Value) -> Callable[[Frame], Any]:
    """What each round adds to a value that a loop carries, if that is always the same."""
    body, source = op.regions[0][0], yielded.source
    inner = {value for each in body.walk() for value in each.results} | set(body.arguments)
    if source and source.name in ("tt.addptr", "arith.addi") and argument in source.operands:
        added = source.operands[source.operands[0] is argument]
        width = format_of(argument.pointee).bits.itemsize if argument.pointee else 1
        if added not in inner:
            return lambda frame: None if frame[added] is None else frame[added].astype("i8") * width
    return lambda frame: None


def _ends_of_loop(op: Op, body: Body) -> Action:
    """Runs its first round and its last."""
    block = op.regions[0][0]
    pairs = zip(block.arguments[1:], block.ops[-1].operands, strict=True)
    strides = [_stride(op, *pair) for pair in pairs]

    def round_number(frame: Frame, number: Array, start: Array, step: Array, carried: Any) -> Any:
        values = []
        for value, stride in zip(carried, (each(frame) for each in strides), strict=True):
            if number.any() and value is not None and stride is not None:
                exact = value + stride * number.reshape(-1, *[1] * (value.ndim - 1))
                values.append(exact.astype(value.dtype))
                assert isinstance(frame.shared.memory, Addresses)
                frame.shared.memory.has_wrapped |= bool((values[-1] != exact).any())
            else:
                values.append(None if number.any() else value)
        return body(frame, [(start + step * number).astype(start.dtype), *values])

    def rounds(frame: Frame) -> Sequence[Any]:
        start, stop, step, *carried = (frame[each] for each in op.operands)
        last = trip_counts(start, stop, step) - 1
        results: Sequence[Any] = round_number(frame, last * 0, start, step, carried)
        return round_number(frame, last, start, step, carried) if last.any() else results

    def loop(frame: Frame, start: Array, stop: Array, *_: Any) -> Sequence[Any]:
        return either(frame, start < stop, rounds, lambda part: [part[v] for v in op.operands[3:]])

    return loop


def _start_of_loop(op: Op, before: Body, after: Body) -> Action:
    def loop(frame: Frame, *carried: Any) -> Sequence[Any]:
        values: Sequence[Any] = carried
        part = frame
        for _ in range(_ROUNDS):
            goes_on, *values = before(part, values)
            if goes_on is None or not goes_on.any():
                return values if goes_on is not None and part is frame else [None] * len(values)
            if not goes_on.all():
                values = [picked(each, goes_on) for each in values]
                part = part.part(np.flatnonzero(goes_on))
            values = after(part, values)
        return [None] * len(op.results)

    return loop
