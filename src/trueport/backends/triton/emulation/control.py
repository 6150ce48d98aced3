"""Branches and loops. Programs stay in step for as long as they take the same way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trueport.backends.triton.emulation.analysis import may_wait
from trueport.backends.triton.emulation.formats import Array, spread
from trueport.backends.triton.emulation.frames import Action, Body, Frame, either, joined, picked
from trueport.backends.triton.emulation.ttir import Op
from trueport.backends.triton.log import CannotEmulateError

# Rounds of a loop that polls and changes no memory, after which it waits even if it counts them.
_PATIENCE = 200


def _if(op: Op, then: Body, otherwise: Body) -> Action:
    return lambda frame, condition: either(
        frame, condition, lambda part: then(part, ()), lambda part: otherwise(part, ())
    )


def trip_counts(start: Array, stop: Array, step: Array) -> Array:
    distance = np.maximum(stop.astype(np.int64) - start, 0)
    if ((step <= 0) & (distance > 0)).any():
        raise CannotEmulateError("a loop whose step leads away from its end")
    return np.asarray(-(-distance // np.maximum(step, 1)))


def _for(op: Op, body: Body) -> Action:
    def loop(frame: Frame, start: Array, stop: Array, step: Array, *carried: Any) -> Sequence[Any]:
        trips = trip_counts(start, stop, step)
        values: Sequence[Any] = carried
        part, inside = frame, np.arange(len(frame.programs))
        ended: list[tuple[Array, Sequence[Any]]] = []
        done = 0
        for count in sorted(set(trips.tolist())):
            for _ in range(count - done):
                values = body(part, (start, *values))
                start = start + step
            done, ends = count, trips == count
            if ends.all():
                break
            ended.append((inside[ends], [picked(each, ends) for each in values]))
            start, step, trips, *values = (picked(a, ~ends) for a in (start, step, trips, *values))
            part = frame.part(inside := inside[~ends])
        return joined([*ended, (inside, values)]) if ended else values

    return loop


def _while(op: Op, before: Body, after: Body) -> Action:
    polls = may_wait(op)

    def loop(frame: Frame, *carried: Any) -> Sequence[Any]:
        values: Sequence[Any] = carried
        part, inside = frame, np.arange(len(frame.programs))
        ended: list[tuple[Array, Sequence[Any]]] = []
        idle = 0
        while True:
            earlier, changes = values, frame.shared.memory.changes
            goes_on, *values = before(part, values)
            if not goes_on.any():
                return joined([*ended, (inside, values)]) if ended else values
            if not goes_on.all():
                ended.append((inside[~goes_on], [picked(each, ~goes_on) for each in values]))
                values = [picked(each, goes_on) for each in values]
                part = frame.part(inside := inside[goes_on])
            values = after(part, values)
            if polls:
                idle = idle + 1 if changes == frame.shared.memory.changes else 0
                if idle and all(map(np.array_equal, earlier, values)):
                    frame.shared.wait(True)
                elif idle % _PATIENCE == _PATIENCE - 1:
                    frame.shared.wait(False)

    return loop


def _program_id(op: Op) -> Action:
    axis = op.number("axis")

    def program_id(frame: Frame) -> Sequence[Array]:
        x, y, _ = grid = frame.shared.grid
        ids = (frame.programs // (1, x, x * y)[axis] % grid[axis]).astype(np.int32)
        return [ids[:1] if (ids == ids[0]).all() else ids]

    return program_id


def _program_count(op: Op) -> Action:
    return lambda frame: [np.array([frame.shared.grid[op.number("axis")]], np.int32)]


def _assert(op: Op) -> Action:
    def check(frame: Frame, holds: Array) -> Sequence[Array]:
        if not holds.all():
            raise RuntimeError(f"device-side assert triggered at {op.place}: {op.text('message')}")
        return ()

    return check


def _print(op: Op) -> Action:
    def show(frame: Frame, *operands: Array) -> Sequence[Array]:
        blocks = [
            spread(array, (len(frame.programs), *value.shape))
            for array, value in zip(operands, op.operands, strict=True)
        ]
        for at, program in enumerate(frame.programs):
            position = np.unravel_index(program, frame.shared.grid, order="F")
            print(f"pid {tuple(map(int, position))}{op.text('prefix')}", *(a[at] for a in blocks))
        return ()

    return show


def _nothing(op: Op) -> Action:
    return lambda frame, *operands: ()


BUILDERS: dict[str, Callable[..., Action]] = {
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
    "tt.get_program_id": _program_id,
    "tt.get_num_programs": _program_count,
    "tt.assert": _assert,
    "tt.print": _print,
    "ttg.barrier": _nothing,
    "gpu.barrier": _nothing,
    "llvm.intr.assume": _nothing,
    "tt.grid_dependency_wait": _nothing,
    "tt.grid_dependency_launch_dependents": _nothing,
}
