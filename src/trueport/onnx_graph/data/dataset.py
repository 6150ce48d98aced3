"""Samples of any kind, as a stream of batches."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.arguments import Data, Progress
from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.data import images, npy, sentences
from trueport.onnx_graph.data.arrays import Table
from trueport.onnx_graph.data.batches import Batch, Input, fixed_batch, join
from trueport.onnx_graph.data.images import ImageFeeder, decode
from trueport.onnx_graph.data.json_arrays import read_feeds
from trueport.onnx_graph.data.listing import list_files
from trueport.onnx_graph.data.npy import open_arrays
from trueport.onnx_graph.data.preprocess import (
    ASK_FOR_PREPROCESSING,
    Preprocess,
    Preprocessing,
    Tokenize,
)
from trueport.onnx_graph.data.sentences import Sentence, as_sentence, read_sentences
from trueport.onnx_graph.data.tokens import TextFeeder
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.parallel import in_order
from trueport.report.text import counted, listed

T = TypeVar("T")

_DECODERS = min(8, os.cpu_count() or 1)
_MOST_SENSOR_BITS = 14


class Dataset:
    """Files are listed and their shapes checked at once; their content is read when it is due."""

    def __init__(
        self,
        data: Data,
        inputs: Sequence[Input],
        *,
        preprocess: Preprocessing | None = None,
        batch: int | None = None,
        limit: int | None = None,
    ) -> None:
        self.files: list[Path] = []
        self.total: int | None = None  # unknown for an iterable
        self.unreadable: dict[str, str] = {}  # image: cause
        self.ignored: dict[str, None] = {}  # files and arrays that were not used, in order
        self._filling = 0
        self._bits_used: set[int] = set()  # by each 16-bit image
        self._inputs, self._limit = inputs, limit
        self._fixed = fixed_batch(inputs, batch)
        self._batch = self._fixed or batch
        self._feeders = _feeders(preprocess, inputs) if isinstance(preprocess, Preprocess) else {}
        self._text = TextFeeder(preprocess, inputs) if isinstance(preprocess, Tokenize) else None

        if self._text:
            fed = self._text.feed(self._sentences(data), self._batch or 1)
            self.files.append(self._text.file)
            self._batches = self._joined(fed)
            return
        if isinstance(data, np.ndarray | Mapping):
            table = self._table("the data", self._arrays(data))
            self._batches = self._joined(self._spread(table, len(table)))
            return
        items = iter([data] if isinstance(data, str | os.PathLike) else data)
        first = list(islice(items, 1))
        if first and isinstance(first[0], str | os.PathLike):
            self._batches = self._from_files(chain(first, items))
        else:
            self._batches = self._from_items(islice(chain(first, items), limit))

    def __iter__(self) -> Iterator[Batch]:
        batch = None
        for batch in self._batches:
            self._filling += batch.filling
            yield batch
        if batch is None and self.unreadable:
            name, cause = next(iter(self.unreadable.items()))
            raise InputError(f"no image can be read, of {len(self.unreadable)}: {name}: {cause}")
        if batch is None:
            raise InputError("the data holds no samples")

    @property
    def preprocessing(self) -> str | None:
        return "; ".join(map(str, [self._text] if self._text else self._feeders.values())) or None

    def follow(
        self,
        counts: Generator[int],
        progress: Progress | None,
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        """Drive a pass over the data, which yields the number of samples that it has done."""
        with closing(counts):
            for done in counts:
                if progress:
                    progress(done, max(done, self.total or 0))
                if until():
                    break

    def diagnostics(self) -> list[Diagnostic]:
        """What a pass over the data has skipped or repeated."""
        causes = listed([f"{name} ({cause})" for name, cause in self.unreadable.items()], 10)
        message = f"skipped {len(self.unreadable):,} of {counted(self.total or 0, 'image')}"
        found = CODES.about("unreadable-image", list(self.unreadable), f"{message}: {causes}")
        ignored = list(self.ignored)
        if self._text and self._text.cut:
            longer = counted(self._text.cut, "sample")
            ignored.insert(0, f"what follows token {self._text.length:,} in {longer}")
        found += CODES.listing("ignored-data", ignored, "not used:")
        if 0 < (bits := max(self._bits_used, default=0)) <= _MOST_SENSOR_BITS:
            message = f"the 16-bit images use {bits} bits, and so 1/{2 ** (16 - bits)} of the range"
            found.append(CODES.one("dark-images", "the data", message))
        if self._filling:
            message = f"repeated {counted(self._filling, 'sample')} to fill the model's fixed batch"
            found.append(CODES.one("filled-batch", "the data", message))
        return found

    def _list(self, paths: Iterable[Any]) -> None:
        self.files, others = list_files([*map(Path, paths)], is_text=bool(self._text))
        self.ignored |= dict.fromkeys(map(str, others))

    def _sentences(self, data: Data) -> Iterator[Sentence]:
        if isinstance(data, Mapping):
            raise InputError("--tokenizer takes a list of sentences, not a mapping")
        items = iter([Path(data)] if isinstance(data, str | os.PathLike) else data)
        first = list(islice(items, 1))
        if first and sentences.is_path(first[0]):
            self._list(chain(first, items))
            files = list(self.files)
            count = sum(1 for _ in self._noted(chain.from_iterable(map(read_sentences, files))))
            return self._spread(chain.from_iterable(map(read_sentences, files)), count)
        given = (as_sentence(f"item {n}", item) for n, item in enumerate(chain(first, items)))
        found = self._noted(filter(None, given))
        if isinstance(data, Iterator):  # it may never end
            return islice(found, self._limit)
        every = list(found)
        return self._spread(every, len(every))

    def _noted(self, found: Iterable[Sentence]) -> Iterator[Sentence]:
        for each in found:
            self.ignored |= {f"the field {key!r}": None for key in each.unused}
            yield each

    def _from_files(self, paths: Iterable[Any]) -> Iterator[Batch]:
        self._list(paths)
        if self.files[0].suffix.lower() not in images.SUFFIXES:
            # Each file is opened again when it is due, so that one at a time is in memory.
            count = sum(map(len, self._stored()))
            return self._joined(self._spread(chain.from_iterable(self._stored()), count))
        if len(self._inputs) > 1:
            names = listed([each.name for each in self._inputs])
            raise InputError(f"images fill one input, but the model has {names}: give an .npz")
        if not self._feeders:
            raise InputError(f"the data is images: {ASK_FOR_PREPROCESSING}")
        return self._joined(self._decoded(self._spread(self.files, len(self.files))))

    def _from_items(self, items: Iterable[Any]) -> Iterator[Batch]:
        tables = (self._table(f"item {n}", self._arrays(item)) for n, item in enumerate(items))
        if self._batch:
            return self._joined(chain.from_iterable(tables))
        # With no size asked for, the caller's own batches stand.
        return chain.from_iterable(join(table, max(1, len(table)), fill=False) for table in tables)

    def _joined(self, samples: Iterable[Batch]) -> Iterator[Batch]:
        return join(samples, self._batch or 1, fill=bool(self._fixed))

    def _spread(self, samples: Iterable[T], count: int) -> Iterator[T]:
        """As many as the limit allows, evenly spaced: data is often sorted by class."""
        total = self.total = min(count, self._limit or count)
        return (each for place, each in enumerate(samples) if place * total % count < total)

    def _decoded(self, paths: Iterable[Path]) -> Iterator[Batch]:
        (feeder,) = self._feeders.values()

        def load(path: Path) -> tuple[str, NDArray[Any] | str]:
            try:
                image = decode(path)
            except InputError as error:
                return str(path), str(error)
            if images.BITS_USED in image.info:
                self._bits_used.add(image.info[images.BITS_USED])
            return str(path), feeder.feed(image)

        for name, sample in in_order((partial(load, path) for path in paths), _DECODERS, _DECODERS):
            if isinstance(sample, str):
                self.unreadable[name] = sample
            else:
                yield Batch({feeder.target.name: sample}, [name])

    def _stored(self) -> Iterator[Table]:
        for path in self.files:
            if path.suffix.lower() in npy.SUFFIXES:
                with located(path):
                    arrays = open_arrays(path)
                yield self._table(str(path), arrays)
            else:
                yield from (self._table(place, feed) for place, feed in read_feeds(path))

    def _table(self, title: str, arrays: Mapping[str, Any]) -> Table:
        table = Table(title, arrays, self._inputs, self._feeders)
        self.ignored |= dict.fromkeys(f"the array {key!r}" for key in table.unused)
        return table

    def _arrays(self, item: Any) -> Mapping[str, Any]:
        """An item is an array, a mapping by input name, or arrays in the order of the inputs."""
        names = [each.name for each in self._inputs]
        parts = item if isinstance(item, tuple | list) else [None]
        is_row = len(names) == 1 and all(isinstance(each, np.generic) for each in parts)
        if not is_row and all(hasattr(each, "shape") for each in parts):
            if len(item) != len(names):
                raise InputError(f"an item has {len(item)} arrays, for the inputs {listed(names)}")
            item = dict(zip(names, item, strict=True))
        return item if isinstance(item, Mapping) else {"": item}


def _feeders(preprocess: Preprocess, inputs: Sequence[Input]) -> dict[str, ImageFeeder]:
    targets = [each for each in inputs if len(each.shape or ()) == 4] or inputs[:1]
    return {each.name: ImageFeeder(preprocess, each) for each in targets}
