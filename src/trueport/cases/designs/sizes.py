"""Drawing whole numbers and shapes, also where few shapes are large or small enough."""

import math
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import Any

from trueport.cases.designs.model import Choices, Shapes
from trueport.cases.model import MAX_RANK

Shape = list[int]

_USUAL_RANKS = Choices(values=[*range(1, 9)], weights=[0.05, *[0.2] * 4, *[0.01] * 3])
_USUAL_SIZES = Choices(
    values=[
        1, [7, 9], [15, 17], [19, 21], [255, 257], 131073, 2**31, [1, 1024],
        *([1024 * 10**band + 1, min(10240 * 10**band, 2**31)] for band in range(7)),
    ],
    weights=[0.05, 0.1, 0.1, 0.1, 0.05, 0.05, *[0.001] * 9],
)  # fmt: skip
_PLAIN_TRIES = 20
_GUIDED_TRIES = 200


def integer_pair(item: Any) -> tuple[int, int] | None:
    is_pair = isinstance(item, list) and len(item) == 2 and all(type(end) is int for end in item)
    return (min(item), max(item)) if is_pair else None


class Integers:
    """A choice among whole numbers, and pairs that stand for any number between them."""

    def __init__(self, choices: Choices, key: str, least: int, most: int) -> None:
        self.spans: list[tuple[int, int]] = []
        self.weights: list[float] = []
        for item, weight in zip(choices.values, weights_of(choices), strict=True):
            ends = item if isinstance(item, list) else [item]
            span = integer_pair(ends * 2 if len(ends) == 1 else ends)
            if span is None or not least <= span[0] <= span[1] <= most:
                raise ValueError(
                    f"{key}: {str(item)[:40]} is not a whole number from {least} to {most:,}, "
                    "nor a pair of them"
                )
            if weight:
                self.spans.append(span)
                self.weights.append(weight)
        if not self.spans:
            raise ValueError(f"{key}: values is empty")
        self._cumulative = list(accumulate(self.weights))
        self.least = min(low for low, _ in self.spans)
        self.most = max(high for _, high in self.spans)

    def draw(self, random: Random) -> int:
        return random.randint(*random.choices(self.spans, cum_weights=self._cumulative)[0])

    def draw_between(self, random: Random, least: int, most: int) -> int | None:
        cut = [(max(low, least), min(high, most)) for low, high in self.spans]
        weights = [w * (low <= high) for (low, high), w in zip(cut, self.weights, strict=True)]
        return random.randint(*random.choices(cut, weights)[0]) if any(weights) else None

    def first_from(self, least: int) -> int:
        """The smallest number that is not below `least`, or else the largest."""
        return min(
            (max(low, least) for low, high in self.spans if high >= least), default=self.most
        )


def weights_of(choices: Choices) -> list[float]:
    return choices.weights or [1.0] * len(choices.values)


class ShapeSpace:
    """The shapes that one input may have."""

    def __init__(self, shapes: Shapes) -> None:
        self.max_bytes = int(shapes.max_length)
        per_axis = shapes.dim_values or [_USUAL_SIZES]
        self._axes = [
            Integers(each if each.values else _USUAL_SIZES, "shapes.dim_values", 0, 2**62)
            for each in per_axis
        ]
        ranks = shapes.dim_numbers
        if ranks is None or not ranks.values:
            ranks = Choices(values=[len(per_axis)]) if len(per_axis) > 1 else _USUAL_RANKS
        self._ranks = Integers(ranks, "shapes.dim_numbers", 0, MAX_RANK)
        self.ranks = sorted({n for low, high in self._ranks.spans for n in range(low, high + 1)})
        if 1 < len(per_axis) < self.ranks[-1]:
            raise ValueError(
                f"shapes.dim_values: lists {len(per_axis)} axes, but dim_numbers goes up to "
                f"{self.ranks[-1]}"
            )
        self._examples: dict[tuple[int, int], Shape | None] = {}

    def axes(self, rank: int) -> list[Integers]:
        return self._axes * rank if len(self._axes) == 1 else self._axes[:rank]

    def draw(self, random: Random, least: int, most: int) -> Shape | None:
        """A shape with so many elements, or None if there is none to be found."""
        example = self.example(least, most)
        if example is None:
            return None
        for _ in range(_PLAIN_TRIES):
            shape = [axis.draw(random) for axis in self.axes(self._ranks.draw(random))]
            if least <= math.prod(shape) <= most:
                return shape
        found = self._search(random, least, most, _PLAIN_TRIES)
        return list(example) if found is None else found

    def example(self, least: int, most: int) -> Shape | None:
        if (least, most) not in self._examples:
            self._examples[least, most] = self._search(Random(0), least, most, _GUIDED_TRIES)
        return self._examples[least, most]

    def _search(self, random: Random, least: int, most: int, tries: int) -> Shape | None:
        ranks = [rank for rank in self.ranks if _overlaps(self.axes(rank), least, most)]
        for _ in range(tries if ranks else 0):
            shape = _guided(random, self.axes(random.choice(ranks)), least, most)
            if shape is not None:
                return shape
        return None


def _overlaps(axes: Sequence[Integers], least: int, most: int) -> bool:
    smallest, largest = math.prod(a.least for a in axes), math.prod(a.most for a in axes)
    return max(smallest, least) <= min(largest, most)


def _guided(random: Random, axes: Sequence[Integers], least: int, most: int) -> Shape | None:
    """Each size is drawn among those that leave the other axes a chance."""
    shape, elements = [0] * len(axes), 1
    waiting = random.sample(range(len(axes)), len(axes))
    while waiting:
        at = waiting.pop()
        largest = elements * math.prod(axes[each].most for each in waiting)
        smallest = elements * math.prod(axes[each].first_from(min(least, 1)) for each in waiting)
        low = -(-least // largest) if largest else 0
        size = axes[at].draw_between(random, low, most // smallest if smallest else axes[at].most)
        if size is None:
            return None
        shape[at] = size
        elements *= size
    return shape if least <= elements <= most else None
