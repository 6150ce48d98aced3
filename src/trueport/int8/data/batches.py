"""Joining samples into batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError
from trueport.int8.data.inputs import Input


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
