"""Which of a problem's sizes are lengths, and which other lengths its reference takes."""

import re
from collections.abc import Collection
from functools import cached_property

from trueport.check.sources.generated.formats.base import Exercise, Sizes
from trueport.check.sources.generated.sizes import reducing, varying
from trueport.check.sources.generated.sizes.cost import Cost, Meter
from trueport.check.sources.generated.sizes.shortcuts import Shape

__all__ = ["Cost", "Resizer"]

_CHEAP = Cost(1 << 17, 1 << 24)
# These may shape a tensor too, but with another value the problem is another.
_SETTING = re.compile(r"^_|kernel|stride|padding|dilation|groups$|layers$|patch_size|window", re.I)


class Resizer:
    """It pretends CUDA and chooses devices by itself, and leaves torch's generator as it was."""

    def __init__(self, exercise: Exercise, own: Sizes) -> None:
        self.own = own
        self._constants = exercise.constants
        self._meter = Meter(exercise)
        self._costs: dict[frozenset[tuple[str, int]], Cost | None] = {}

    @cached_property
    def names(self) -> list[str]:
        """The sizes that are lengths of an input or a weight."""
        return [name for name in self.own if not _SETTING.search(name) and self._is_length(name)]

    def cost(self, sizes: Sizes) -> Cost | None:
        """None if the reference refuses the sizes. An estimate if it is large and needs values."""
        if self._own_cost and sizes == self.own:
            return self._own_cost
        key = frozenset(sizes.items())
        if key not in self._costs:
            self._costs[key] = self._meter.cost(sizes, trusts_meta=bool(self._own_cost))
        return self._costs[key]

    def reduced(self, budget: Cost, keep: Collection[str] = ()) -> Sizes:
        """Legal sizes that fit, or else the cheapest found. Declared constants change last."""
        if self._fits(self.own, budget):
            return self.own
        names = [name for name in self.names if name not in keep]
        variables = [name for name in names if name not in self._constants]
        sizes = reducing.reduced(self.own, variables, self.cost, budget)
        if variables == names or self._fits(sizes, budget):
            return sizes
        return reducing.reduced(self.own, names, self.cost, budget)

    def others(self, sizes: Sizes, count: int) -> list[Sizes]:
        """Legal, different, and at most twice as costly unless cheap. Constants stay."""
        found: list[Sizes] = []
        if count < 1 or not (cost := self.cost(sizes)):
            return found
        budget = Cost(
            max(2 * cost.elements, _CHEAP.elements), max(2 * cost.products, _CHEAP.products)
        )
        names = [name for name in self.names if name not in self._constants]
        for other in varying.others(self.own, sizes, names, lambda one: self._fits(one, budget)):
            if other != sizes and other not in found:
                found.append(other)
            if len(found) == count:
                break
        return found

    def lengthened(self, name: str, past: int, budget: Cost) -> Sizes | None:
        """With one length past another, and the rest reduced to pay for it. Constants stay."""
        others = [each for each in self.names if each != name and each not in self._constants]
        lengths = past + 1, (past // self.own[name] + 1) * self.own[name]
        for length in () if name in self._constants else lengths:
            sizes: Sizes = {**self.reduced(budget), name: length}
            if self.cost(sizes) and not self._fits(sizes, budget):
                sizes = reducing.reduced(sizes, others, self.cost, budget)
            if self._fits(sizes, budget):
                return sizes
        return None

    def _fits(self, sizes: Sizes, budget: Cost) -> bool:
        cost = self.cost(sizes)
        return cost is not None and cost.fits(budget)

    @cached_property
    def _own_cost(self) -> Cost | None:
        """None may be a fault of `meta`, which is then not believed."""
        return self._meter.cost(self.own)

    @cached_property
    def _own_inputs(self) -> list[Shape] | None:
        return self._meter.input_shapes(self.own)

    @cached_property
    def _own_weights(self) -> list[Shape] | None:
        return self._meter.weight_shapes(self.own)

    def _is_length(self, name: str) -> bool:
        """Whether tensors grow with it, and there are no more of them, as with more layers."""
        equals = [each for each, value in self.own.items() if value == self.own[name]]
        for group in dict.fromkeys([(name,), tuple(equals)]):
            doubled = {**self.own, **dict.fromkeys(group, 2 * self.own[name])}
            if (inputs := self._meter.input_shapes(doubled)) is None:
                continue
            if inputs != self._own_inputs:
                return _has_grown(self._own_inputs, inputs)
            return _has_grown(self._own_weights, self._meter.weight_shapes(doubled))
        return False


def _has_grown(before: list[Shape] | None, after: list[Shape] | None) -> bool:
    if before is None or after is None or list(map(len, before)) != list(map(len, after)):
        return False
    shapes = zip(before, after, strict=True)
    pairs = [pair for old, new in shapes for pair in zip(old, new, strict=True)]
    return any(old < new for old, new in pairs) and all(old <= new for old, new in pairs)
