"""Drawing where errors and stray writes lie, in a bounded number of cells."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from trueport.report.pictures import ElementMap, ErrorMap, MemoryMap, Patch, Strip
from trueport.tensors.placement import Footprint

Mask = NDArray[np.bool_]

_ROWS, _COLUMNS = 32, 96
_CLOSE_ROWS, _CLOSE_COLUMNS = 8, 48
_SHADES = np.frombuffer(b".123456789#", np.uint8)
_DECADES = 10.0 ** np.arange(-6, 2)  # where one digit of an error's map ends
_LEVELS = np.frombuffer(b".123456789!", np.uint8)

_CELLS, _CLOSE_CELLS, _MARGIN = 128, 64, 8
_MARKS = np.frombuffer(b"._ox!", np.uint8)
_GUARD, _GAP, _ELEMENT, _WRONG, _STRAY = range(5)


def map_elements(wrong: Mask) -> ElementMap:
    matrix = _as_matrix(wrong)
    columns = matrix.shape[1]
    patches = [_patch(matrix, (0, 0))]
    if patches[0].step != (1, 1):
        row, column = divmod(int(matrix.argmax()), columns)
        rows, across = _near(row, _CLOSE_ROWS, len(matrix)), _near(column, _CLOSE_COLUMNS, columns)
        patches.append(_patch(matrix[rows, across], (rows.start, across.start)))
    return ElementMap(shape=wrong.shape, wrong=int(matrix.sum()), patches=tuple(patches))


def map_errors(actual: NDArray[Any], expected: NDArray[Any]) -> ErrorMap:
    """Both are in 64 bits."""
    with np.errstate(all="ignore"):
        are_alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        errors = _as_matrix(np.where(are_alike, 0, np.abs(actual - expected)))
        sizes = np.abs(expected)
        sizes = sizes[np.isfinite(sizes)]
        top = sizes.max(initial=0)  # so that the squares cannot overflow
        scale = float(top and top * np.sqrt(np.mean((sizes / top) ** 2))) or 1.0
        step = _step(errors)
        tops, lefts = (np.arange(0, errors.shape[axis], step[axis]) for axis in (0, 1))
        cells = np.maximum.reduceat(np.maximum.reduceat(errors, lefts, 1), tops, 0)
        levels = (cells > 0) * (1 + np.searchsorted(_DECADES, cells / scale))
    letters = _LEVELS[np.where(np.isfinite(cells), levels, -1)]
    return ErrorMap(
        shape=actual.shape,
        scale=scale,
        worst=float(errors.max(initial=0, where=np.isfinite(errors))),
        step=step,
        rows=tuple(row.tobytes().decode() for row in letters),
    )


def _as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(-1, next((size for size in reversed(array.shape) if size > 1), 1))


def _step(matrix: NDArray[Any]) -> tuple[int, int]:
    return -(-matrix.shape[0] // _ROWS), -(-matrix.shape[1] // _COLUMNS)


def _patch(matrix: Mask, origin: tuple[int, int]) -> Patch:
    (height, width), step = matrix.shape, _step(matrix)
    tops, lefts = np.arange(0, height, step[0]), np.arange(0, width, step[1])
    counts = np.add.reduceat(np.add.reduceat(matrix, lefts, 1, np.int64), tops, 0)
    sizes = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))
    # One wrong element in a million must show, and so must one right one.
    shades = np.where(counts % sizes, np.clip(10 * counts // sizes, 1, 9), 10 * (counts > 0))
    rows = tuple(row.tobytes().decode() for row in _SHADES[shades])
    return Patch(origin=origin, step=step, rows=rows)


def _near(place: int, length: int, limit: int) -> slice:
    start = max(0, min(place - length // 4, limit - length))
    return slice(start, start + length)


def map_memory(name: str, footprint: Footprint, wrong: Mask | None = None) -> MemoryMap:
    own = footprint.views[0]
    first, end = (
        min(each.offset for each in footprint.views),
        max(each.end for each in footprint.views),
    )
    marks = np.full(footprint.length, _GUARD, np.uint8)
    marks[first:end] = _GAP
    for view in footprint.views:
        as_strided(marks[view.offset :], view.shape, view.strides)[...] = _ELEMENT
    if wrong is not None:
        as_strided(marks[own.offset :], own.shape, own.strides)[wrong] = _WRONG
    stray = np.empty(0, np.int64) if footprint.stray is None else footprint.stray
    marks[stray] = _STRAY

    def strip(part: slice) -> Strip:
        step = -(-len(marks[part]) // _CELLS)
        cells = np.maximum.reduceat(marks[part], np.arange(0, len(marks[part]), step))
        return Strip(
            start=(part.start - own.offset) * footprint.itemsize,
            step=step * footprint.itemsize,
            cells=_MARKS[cells].tobytes().decode(),
        )

    low, high = int(stray.min(initial=first)), int(stray.max(initial=end - 1)) + 1
    margin = max(_MARGIN, (high - low) // 16)
    strips = [strip(slice(max(0, low - margin), high + margin))]
    if strips[0].step > footprint.itemsize:
        # Of the writes in front, the one that is nearest to the tensor.
        places = [*stray[stray < first][-1:], *stray[(first <= stray) & (stray < end)][:1]]
        places += [*stray[stray >= end][:1]]
        for place in places or [(marks == _WRONG).argmax()]:
            strips.append(strip(_near(int(place), _CLOSE_CELLS, footprint.length)))
    span = (own.end - own.offset) * footprint.itemsize
    return MemoryMap(tensor=name, span=span, strips=tuple(dict.fromkeys(strips)))
