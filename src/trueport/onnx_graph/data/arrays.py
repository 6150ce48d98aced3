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
from trueport.onnx_graph.data.npy import StoredArray
from trueport.onnx_graph.data.preprocess import PRESETS
from trueport.report.text import listed

ASK_FOR_PREPROCESSING = (
    f"pass --preprocess with the one that the model was trained with ({', '.join(PRESETS)})"
)
Array = NDArray[Any] | StoredArray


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
        arrays: Mapping[str, Array],
        inputs: Sequence[Input],
        feeders: Mapping[str, ImageFeeder],
    ) -> None:
        self._title = title
        with located(title):
            keys = _keys(arrays, inputs)
            self.unused = [key for key in arrays if key not in keys.values()]
            matched = {each: arrays[key] for each, key in keys.items()}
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


def _keys(arrays: Mapping[str, Array], inputs: Sequence[Input]) -> dict[Input, str]:
    if len(inputs) == len(arrays) == 1:
        return {inputs[0]: next(iter(arrays))}
    if missing := [each.name for each in inputs if each.name not in arrays]:
        held = listed([repr(key) if key else "one array with no name" for key in arrays])
        raise InputError(
            f"needs an array under the name of each input, but lacks "
            f"{listed([*map(repr, missing)])}; it holds {held or 'nothing'}"
        )
    return {each: each.name for each in inputs}


def _is_one_feed(matched: Mapping[Input, Array]) -> bool:
    """Whether the first axes are no common batch, as with one image and any number of boxes."""
    declared = {each.shape[0] for each in matched if each.shape}
    lengths = {array.shape[0] for array in matched.values() if array.shape}
    fitting = all(each.fits(array.shape) for each, array in matched.items())
    return fitting and len(declared) > 1 and len(lengths) > 1


def _column(target: Input, array: Array, feeder: ImageFeeder | None, whole: bool) -> _Column:
    shape = array.shape
    if array.dtype.kind not in "fiub":
        kind = "pickled objects" if array.dtype.hasobject else array.dtype
        raise InputError(f"holds {kind} for {target}, not numbers")
    if feeder:
        return _pixel_column(array, feeder)
    if array.dtype == np.uint8 and target.dtype.kind == "f" and len(target.shape or ()) == 4:
        raise InputError(f"holds 8-bit pixels for {target}: {ASK_FOR_PREPROCESSING}")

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


def _pixel_column(array: Array, feeder: ImageFeeder) -> _Column:
    def feed(pixels: NDArray[Any]) -> NDArray[Any]:
        return feeder.feed(from_pixels(pixels, channels_first=feeder.channels_first))

    shape = array.shape
    # Three axes are one image with channels, or else several grey ones.
    has_channels = len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] == feeder.channels)
    if len(shape) < 3 or has_channels:
        return _Column(1, lambda: [np.asarray(array)], feed)
    return _Column(shape[0], lambda: array, feed)
