"""The values of some programs that run in step, and how they part and meet again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trueport.backends.triton.emulation.formats import Array
from trueport.backends.triton.emulation.memory import Memory
from trueport.backends.triton.emulation.ttir import Value


@dataclass
class Shared:
    """What all the programs of a launch have in common."""

    grid: tuple[int, int, int]
    memory: Memory
    # Lets other programs run. It is told whether the caller is certain to be stuck without them.
    wait: Callable[[bool], None] = lambda is_stuck: None


class Frame(dict[Value, Any]):
    def __init__(
        self, shared: Shared, programs: Array, origin: "tuple[Frame, Array] | None" = None
    ) -> None:
        self.shared = shared
        self.programs = programs  # their numbers, in which axis 0 of the grid varies fastest
        self.origin = origin

    def __missing__(self, value: Value) -> Any:
        if self.origin is None:
            raise KeyError(value)
        parent, chosen = self.origin
        found = self[value] = picked(parent[value], chosen)
        return found

    def part(self, chosen: Array) -> "Frame":
        """Of the programs at these indices. It takes values from this frame as it needs them."""
        return Frame(self.shared, self.programs[chosen], (self, chosen))


# Runs a region from its arguments, and gives what it yields.
Body = Callable[[Frame, Sequence[Any]], Sequence[Any]]
# Takes the frame and the operands of an operation, and gives its results.
Action = Callable[..., Sequence[Any]]


def picked(array: Any, chosen: Array) -> Any:
    return array if array is None or len(array) == 1 else array[chosen]


def joined(parts: Sequence[tuple[Array, Sequence[Any]]]) -> list[Any]:
    """The results of all the programs, from those of the programs at each set of indices."""
    programs = sum(len(chosen) for chosen, _ in parts)
    results: list[Any] = []
    for arrays in zip(*(values for _, values in parts), strict=True):
        if any(each is None for each in arrays):
            results.append(None)
            continue
        shape = np.broadcast_shapes(*(each.shape[1:] for each in arrays))
        results.append(np.empty((programs, *shape), arrays[0].dtype))
        for (chosen, _), array in zip(parts, arrays, strict=True):
            results[-1][chosen] = array
    return results


def either(
    frame: Frame,
    condition: Array,
    then: Callable[[Frame], Sequence[Any]],
    otherwise: Callable[[Frame], Sequence[Any]],
) -> Sequence[Any]:
    count = np.count_nonzero(condition)
    if count in (0, len(condition)):
        return then(frame) if count else otherwise(frame)
    yes, no = np.flatnonzero(condition), np.flatnonzero(~condition)
    return joined([(yes, then(frame.part(yes))), (no, otherwise(frame.part(no)))])
