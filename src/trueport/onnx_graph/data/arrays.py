"""Matching arrays to a model's inputs, and cutting them into samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.data.batches import Batch, Input, shown
from trueport.onnx_graph.data.images import ImageFeeder, from_pixels
from trueport.onnx_graph.data.preprocess import ASK_FOR_PREPROCESSING, ASK_FOR_TOKENIZER
from trueport.onnx_graph.data.ragged import Array, Ragged, as_array
from trueport.report.text import listed


@dataclass(frozen=True)
class _Column:
    """One input's samples. A count of None is one value for all of them."""

    count: int | None
    rows: Callable[[], Iterable[NDArray[Any]]]
    feed: Callable[[NDArray[Any]], NDArray[Any]]


class Table:
    """The arrays of one file, or of one item of an iterable. Their shapes are checked at once."""

    def __init__(
        self,
        title: str,
        arrays: Mapping[str, Any],
        inputs: Sequence[Input],
        feeders: Mapping[str, ImageFeeder],
    ) -> None:
        self._title = title
        with located(title):
            keys = _keys(arrays, inputs)
            self.unused = [key for key in arrays if key not in keys.values()]
            matched = {each: _numbers(each, arrays[key]) for each, key in keys.items()}
            self._columns = {
                each.name: _column(each, array, feeders.get(each.name), _is_one_feed(matched))
                for each, array in matched.items()
            }
            counts = {name: c.count for name, c in self._columns.items() if c.count is not None}
            if len(set(counts.values())) > 1:
                lengths = ", ".join(f"{count} for {name!r}" for name, count in counts.items())
                raise InputError(f"the inputs have different numbers of samples: {lengths}")
        self._count = next(iter(counts.values()), 1)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Batch]:
        rows = {name: iter(column.rows()) for name, column in self._columns.items()}
        for number in range(self._count):
            label = self._title if self._count == 1 else f"{self._title}, sample {number}"
            with located(label):
                feeds = {name: each.feed(next(rows[name])) for name, each in self._columns.items()}
            yield Batch(feeds, [label])


def _keys(arrays: Mapping[str, Any], inputs: Sequence[Input]) -> dict[Input, str]:
    if len(inputs) == len(arrays) == 1:
        return {inputs[0]: next(iter(arrays))}
    if missing := [each.name for each in inputs if each.name not in arrays]:
        held = listed([repr(key) if key else "one array with no name" for key in arrays])
        has_text = any(isinstance(each, str) for each in arrays.values())
        raise InputError(
            f"needs an array under the name of each input, but lacks "
            f"{listed([*map(repr, missing)])}; it holds {held or 'nothing'}"
            + (f"; {ASK_FOR_TOKENIZER}" if has_text else "")
        )
    return {each: each.name for each in inputs}


def _numbers(target: Input, value: Any) -> Array | Ragged:
    with located(f"the data for {target.name!r}"):
        array = as_array(value)
    for part in array if isinstance(array, list) else [array]:
        if part.dtype.kind in "US":
            raise InputError(f"holds text for {target}, not numbers; {ASK_FOR_TOKENIZER}")
        if part.dtype.kind not in "fiub":
            kind = "null or other objects" if part.dtype.hasobject else part.dtype
            raise InputError(f"holds {kind} for {target}, not numbers")
    return array


def _is_one_feed(matched: Mapping[Input, Array | Ragged]) -> bool:
    """Whether the first axes are no common batch, as with one image and any number of boxes."""
    shapes = {each: array.shape for each, array in matched.items() if not isinstance(array, list)}
    declared = {each.shape[0] for each in matched if each.shape}
    lengths = {shape[0] for shape in shapes.values() if shape}
    fitting = all(each in shapes and each.fits(shapes[each]) for each in matched)
    return fitting and len(declared) > 1 and len(lengths) > 1


def _column(
    target: Input, array: Array | Ragged, feeder: ImageFeeder | None, whole: bool
) -> _Column:
    if feeder:
        return _pixel_column(array, feeder)
    dtype = array[0].dtype if isinstance(array, list) else array.dtype
    if dtype == np.uint8 and target.dtype.kind == "f" and len(target.shape or ()) == 4:
        raise InputError(f"holds 8-bit pixels for {target}: {ASK_FOR_PREPROCESSING}")
    if isinstance(array, list):
        return _ragged_column(target, array)
    shape = array.shape

    def once() -> Iterable[NDArray[Any]]:
        return repeat(np.asarray(array))

    def with_batch_axis(row: NDArray[Any]) -> NDArray[Any]:
        return target.cast(np.asarray(row)[None])

    if whole or (not shape and target.fits(shape)):
        return _Column(None, once, target.cast)
    if shape and target.fits((None, *shape[1:])):
        return _Column(shape[0], lambda: array, with_batch_axis)
    if shape and target.fits(shape[1:]):  # each row is a batch, or the model has no batch axis
        return _Column(shape[0], lambda: array, lambda row: target.cast(np.asarray(row)))
    if target.fits((None, *shape)):
        return _Column(1, once, with_batch_axis)
    swapped = (shape[-1:] + shape[-3:-1], shape[-2:] + shape[-3:-2])
    hint = any(len(shape) > 2 and target.fits((None, *each)) for each in swapped)
    raise InputError(
        f"{shown(shape)} does not fit {target}"
        + (": its channels are on another axis, so transpose it" if hint else "")
    )


def _ragged_column(target: Input, rows: Ragged) -> _Column:
    def shaped(number: int, row: NDArray[Any]) -> NDArray[Any]:
        if target.fits((None, *row.shape)):
            return row[None]
        if target.fits(row.shape):
            return row
        raise InputError(f"sample {number} is {shown(row.shape)}, which does not fit {target}")

    samples = [shaped(number, row) for number, row in enumerate(rows)]
    return _Column(len(samples), lambda: samples, target.cast)


def _pixel_column(array: Array | Ragged, feeder: ImageFeeder) -> _Column:
    def feed(pixels: NDArray[Any]) -> NDArray[Any]:
        return feeder.feed(from_pixels(pixels, channels_first=feeder.channels_first))

    if isinstance(array, list):
        return _Column(len(array), lambda: array, feed)
    shape = array.shape
    # Three axes are one image with channels, or else several grey ones.
    has_channels = len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] == feeder.channels)
    if len(shape) < 3 or has_channels:
        return _Column(1, lambda: [np.asarray(array)], feed)
    return _Column(shape[0], lambda: array, feed)
