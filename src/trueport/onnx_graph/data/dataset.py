"""Samples of any kind, as a stream of batches."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe, located
from trueport.onnx_graph.arguments import Data, Progress
from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.data import images, npy
from trueport.onnx_graph.data.arrays import ASK_FOR_PREPROCESSING, Table
from trueport.onnx_graph.data.batches import Batch, Input, fixed_batch, join
from trueport.onnx_graph.data.images import ImageFeeder, decode
from trueport.onnx_graph.data.npy import open_arrays
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.parallel import in_order
from trueport.report.files import read_within
from trueport.report.text import counted, listed

T = TypeVar("T")

_DECODERS = min(8, os.cpu_count() or 1)
_MOST_SENSOR_BITS = 14
MAX_LIST_BYTES = 256 << 20


class Dataset:
    """Files are listed and their shapes checked at once; their content is read when it is due."""

    def __init__(
        self,
        data: Data,
        inputs: Sequence[Input],
        *,
        preprocess: Preprocess | None = None,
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
        self._feeders = _feeders(preprocess, inputs) if preprocess else {}

        if isinstance(data, np.ndarray | Mapping):
            self._batches = self._from_tables([self._table("the data", self._arrays(data))])
            return
        items = iter([data] if isinstance(data, str | os.PathLike) else data)
        first = list(islice(items, 1))
        if first and isinstance(first[0], str | os.PathLike):
            self._batches = self._from_files([*map(Path, chain(first, items))])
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
        return "; ".join(map(str, self._feeders.values())) or None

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
        found += CODES.listing("ignored-data", list(self.ignored), "not used:")
        if 0 < (bits := max(self._bits_used, default=0)) <= _MOST_SENSOR_BITS:
            message = f"the 16-bit images use {bits} bits, and so 1/{2 ** (16 - bits)} of the range"
            found.append(CODES.one("dark-images", "the data", message))
        if self._filling:
            message = f"repeated {counted(self._filling, 'sample')} to fill the model's fixed batch"
            found.append(CODES.one("filled-batch", "the data", message))
        return found

    def _from_files(self, paths: Sequence[Path]) -> Iterator[Batch]:
        """Images or arrays, whichever there are more of, in a fixed order."""
        found = [file for path in paths for file in _listed(path)]
        pictures, arrays = (
            [file for file in found if file.suffix.lower() in suffixes]
            for suffixes in (images.SUFFIXES, npy.SUFFIXES)
        )
        self.files = max(pictures, arrays, key=len)
        chosen = set(self.files)
        self.ignored |= {str(file): None for file in found if file not in chosen}
        if self.files is arrays:
            return self._from_tables([self._stored(path) for path in arrays])
        if len(self._inputs) > 1:
            names = listed([each.name for each in self._inputs])
            raise InputError(f"images fill one input, but the model has {names}: give an .npz")
        if not self._feeders:
            raise InputError(f"the data is images: {ASK_FOR_PREPROCESSING}")
        return self._joined(self._decoded(self._spread(pictures, len(pictures))))

    def _from_tables(self, tables: Sequence[Table]) -> Iterator[Batch]:
        return self._joined(self._spread(chain.from_iterable(tables), sum(map(len, tables))))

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

    def _stored(self, path: Path) -> Table:
        with located(path):
            arrays = open_arrays(path)
        return self._table(str(path), arrays)

    def _table(self, title: str, arrays: Mapping[str, Any]) -> Table:
        table = Table(title, arrays, self._inputs, self._feeders)
        self.ignored |= dict.fromkeys(f"the array {key!r}" for key in table.unused)
        return table

    def _arrays(self, item: Any) -> dict[str, NDArray[Any]]:
        """An item is an array, a mapping by input name, or arrays in the order of the inputs."""
        names = [each.name for each in self._inputs]
        if isinstance(item, tuple | list) and all(hasattr(each, "shape") for each in item):
            if len(item) != len(names):
                raise InputError(f"an item has {len(item)} arrays, for the inputs {listed(names)}")
            item = dict(zip(names, item, strict=True))
        try:
            pairs = item.items() if isinstance(item, Mapping) else [("", item)]
            return {key: np.asarray(value) for key, value in pairs}
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"an item is not an array: {describe(error)}") from None


def _feeders(preprocess: Preprocess, inputs: Sequence[Input]) -> dict[str, ImageFeeder]:
    targets = [each for each in inputs if len(each.shape or ()) == 4] or inputs[:1]
    return {each.name: ImageFeeder(preprocess, each) for each in targets}


def _listed(path: Path) -> list[Path]:
    files = list(_files(path))
    if any(file.suffix.lower() in images.SUFFIXES | npy.SUFFIXES for file in files):
        return files
    if files == [path]:
        raise InputError(f"{path}: not a folder, an image, .npy, .npz or a .txt of paths")
    names = listed([file.name for file in files], 3)
    others = f", only {counted(len(files), 'other file')} ({names})" if files else ""
    raise InputError(f"{path}: holds no images, .npy or .npz files{others}")


def _files(path: Path) -> Iterator[Path]:
    try:
        if path.is_dir():
            yield from _walk(path, set())
        elif path.suffix.lower() == ".txt":
            yield from _named_in(path)
        else:
            path.stat()
            yield path
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from None


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, once each, and skips what is hidden, such as macOS's ._ files."""
    seen.add(folder.resolve())
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 - names sort faster than paths
        if name.startswith("."):
            continue
        if not (path := folder / name).is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _named_in(index: Path) -> Iterator[Path]:
    """One path to a line, relative to the list or else to the working folder."""
    with located(index):
        content = read_within(index, MAX_LIST_BYTES, "a list of paths")
    lines = content.decode(json.detect_encoding(content), "replace").splitlines()
    for number, name in enumerate(map(str.strip, lines), 1):
        if name:
            path = next(filter(os.path.isfile, (index.parent / name, Path(name))), None)
            if path is None:
                raise InputError(f"{index}: line {number}: there is no file {name[:200]!r}")
            yield path
