"""What a model takes, and joining samples into batches of that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError

_FOREIGN_IDS = "is the data from another model's tokenizer?"


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None  # a string is a free dimension; None is any rank
    rows: int | None = field(default=None, compare=False)  # of the table that its values index

    def __str__(self) -> str:
        shape = "of any shape" if self.shape is None else shown(self.shape)
        return f"the input {self.name!r} ({self.dtype} {shape})"

    @property
    def fixed_batch(self) -> int | None:
        return self.shape[0] if self.shape and isinstance(self.shape[0], int) else None

    def fits(self, shape: Sequence[int | None]) -> bool:
        """None stands for a size that is yet to be chosen."""
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            isinstance(wanted, str) or size in (wanted, None)
            for size, wanted in zip(shape, self.shape, strict=True)
        )

    def cast(self, array: NDArray[Any]) -> NDArray[Any]:
        """Floats may be rounded, but an integer input gets exactly the values that were given."""
        with np.errstate(invalid="ignore", over="ignore"):
            result = array.astype(self.dtype, order="C")
        if self.dtype.kind != "f" and (changed := result != array).any():
            raise InputError(f"{self} cannot hold the value {array[changed].flat[0]}")
        if self.rows and (outside := (result >= self.rows) | (result < -self.rows)).any():
            raise InputError(
                f"{self.name!r} holds {result[outside].flat[0]}, but the model's embedding table "
                f"has {self.rows:,} rows: "
                + ("pass a lower --max-length" if "position" in self.name else _FOREIGN_IDS)
            )
        return result


def shown(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


@dataclass(frozen=True)
class Batch:
    feeds: dict[str, NDArray[Any]]
    samples: Sequence[str]  # a name for each row
    filling: int = 0  # rows that repeat samples, to reach a fixed batch size

    @property
    def title(self) -> str:
        return " to ".join(dict.fromkeys([self.samples[0], self.samples[-1]]))

    def without_filling(self, tensor: NDArray[Any]) -> NDArray[Any]:
        """The rows of real samples, if the tensor has the batch on its first axis."""
        rows = len(self.samples)
        return tensor[:rows] if tensor.shape[:1] == (rows + self.filling,) else tensor


def fixed_batch(inputs: Sequence[Input], asked: int | None) -> int | None:
    """The one batch size that the model takes, if it is not free."""
    fixed = next((each for each in inputs if each.fixed_batch), None)
    if fixed and asked not in (None, fixed.fixed_batch):
        raise InputError(f"--batch {asked}: {fixed} has a fixed batch of {fixed.fixed_batch}")
    return fixed.fixed_batch if fixed else None


def join(samples: Iterable[Batch], size: int, *, fill: bool) -> Iterator[Batch]:
    """Join neighbours of one shape. What is not one row of each input passes as it is."""
    for shapes, alike in groupby(samples, lambda each: [a.shape for a in each.feeds.values()]):
        if size == 1 or any(shape[:1] != (1,) for shape in shapes):
            yield from alike
            continue
        while group := list(islice(alike, size)):
            rows = [group[row % len(group)] for row in range(size)] if fill else group
            feeds = {
                name: np.concatenate([each.feeds[name] for each in rows]) for name in rows[0].feeds
            }
            yield Batch(feeds, [each.samples[0] for each in group], len(rows) - len(group))
