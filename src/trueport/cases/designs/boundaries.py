"""The boundary cases of a design: where kernels take another path, or none."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from trueport.cases.designs.inputs import Input
from trueport.cases.designs.sizes import Shape, ShapeSpace

BEYOND_INT32 = 2**31 + 1
# From the floats in a 256-bit register to the largest usual tile. The odd sizes come first.
TILE_EDGES = [2**power + step for step in (1, -1, 0) for power in (5, 7, 4, 6, 8, 3, 9, 10, 11, 12)]
_SPECIAL_VALUES = (["nan"], ["inf"], ["-inf"], ["-inf", "inf"])


@dataclass(frozen=True)
class Edge:
    """One boundary case. It applies to every tensor whose design has `flag`."""

    flag: str
    turn: int  # which of each input's dtypes
    shape: Callable[[ShapeSpace], Shape]
    values: Any = None

    def shape_for(self, tensor: Input, dtype: str) -> Shape | None:
        if tensor.shapes is None or not getattr(tensor.design.boundary, self.flag):
            return None
        shape = self.shape(tensor.shapes)
        fits = self.flag == "has_upper_border" or math.prod(shape) <= tensor.most_elements(dtype)
        return shape if fits else None


def edges(inputs: Sequence[Input], dtypes: int) -> list[Edge]:
    """The kinds take turns, so that any first few hold some of each."""
    kinds = [
        [
            edge
            for edge in kind(leader.shapes, dtypes)
            if edge.shape_for(leader, leader.dtypes[edge.turn % len(leader.dtypes)]) is not None
        ]
        for flag, kind in _KINDS.items()
        for leader in [each for each in inputs if each.shapes and _has(each, flag)][:1]
        if leader.shapes
    ]
    return [edge for turn in zip_longest(*kinds) for edge in turn if edge]


def _has(tensor: Input, flag: str) -> bool:
    return bool(getattr(tensor.design.boundary, flag))


def _small(space: ShapeSpace, rank: int) -> Shape:
    """The least sizes over 1 that the design has, in the rank nearest to the one wanted."""
    nearest = min(space.ranks, key=lambda each: (abs(each - rank), -each))
    return [axis.first_from(2) for axis in space.axes(nearest)]


def _with_size(rank: int, axis: int, size: int, rest: int | None) -> Callable[[ShapeSpace], Shape]:
    """`axis` counts from the end, so that inputs of lower rank still broadcast."""

    def shape(space: ShapeSpace) -> Shape:
        sizes = [each if rest is None else rest for each in _small(space, rank)]
        if -axis <= len(sizes):
            sizes[axis] = size
        return sizes

    return shape


def _every_axis(flag: str, size: int, rest: int | None) -> "_Kind":
    def kind(space: ShapeSpace, dtypes: int) -> Iterator[Edge]:
        places = [(rank, axis) for rank in space.ranks for axis in range(-rank, 0)]
        for turn in range(max(dtypes, len(places)) if places else 0):
            yield Edge(flag, turn, _with_size(*places[turn % len(places)], size, rest))

    return kind


def _scalars(space: ShapeSpace, dtypes: int) -> Iterator[Edge]:
    return (Edge("has_scalar", turn, lambda space: []) for turn in range(dtypes))


def _single_elements(space: ShapeSpace, dtypes: int) -> Iterator[Edge]:
    for turn in range(max(dtypes, len(space.ranks))):
        rank = space.ranks[turn % len(space.ranks)]
        yield Edge("has_lower_border", turn, _with_size(rank, -1, 1, 1))


def _special_values(space: ShapeSpace, dtypes: int) -> Iterator[Edge]:
    for turn in range(max(dtypes, len(_SPECIAL_VALUES))):
        values = _SPECIAL_VALUES[turn % len(_SPECIAL_VALUES)]
        yield Edge("has_infnan", turn, lambda space: _small(space, 2), values)


def _tile_edges(space: ShapeSpace, dtypes: int) -> Iterator[Edge]:
    """An axis that has only one size is part of the operator, and keeps it."""
    rank = len(_small(space, 2))
    axes = space.axes(rank)
    free = [axis for axis in range(-1, -rank - 1, -1) if axes[axis].least < axes[axis].most]
    for axis, repeats in zip(free, (dtypes, 1), strict=False):
        for repeat in range(repeats):
            for turn, size in enumerate(TILE_EDGES, repeat):
                yield Edge("has_tile_edges", turn, _tiled(rank, axis, size))


def _tiled(rank: int, axis: int, size: int) -> Callable[[ShapeSpace], Shape]:
    def shape(space: ShapeSpace) -> Shape:
        sizes = _small(space, rank)
        axes = space.axes(len(sizes))
        if -axis <= len(sizes) and axes[axis].least < axes[axis].most:
            sizes[axis] = size
        return sizes

    return shape


_Kind = Callable[[ShapeSpace, int], Iterator[Edge]]
_KINDS: dict[str, _Kind] = {
    "has_empty": _every_axis("has_empty", 0, None),
    "has_scalar": _scalars,
    "has_tile_edges": _tile_edges,
    "has_infnan": _special_values,
    "has_lower_border": _single_elements,
    "has_upper_border": _every_axis("has_upper_border", BEYOND_INT32, 1),
}
