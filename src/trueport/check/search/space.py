"""The inputs that a search can try, as plain data. A worker learns them, and builds each one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

Sizes = tuple[int, ...]  # one for each dimension of a space
Value = bool | int | float | str | tuple[int, ...] | None


EVERY = "*"  # as a target: all the arguments that a change can apply to


@dataclass(frozen=True)
class Change:
    """One respect in which an input differs from the example, other than in size."""

    kind: str
    target: str  # mostly an argument
    value: Value
    words: str = field(default="", compare=False)  # as in "`x` is scaled by {}", for the value
    doubt: str = field(default="", compare=False)  # why such an input may not be legal
    usual: str = field(default="", compare=False)  # the example's value, in words
    ties: tuple[tuple[int, int], ...] = field(default=(), compare=False)  # dimensions made equal
    way: str = field(default="", compare=False)  # the module of `ways/` that applies it

    @property
    def knob(self) -> tuple[str, str]:
        """An input has at most one change with each."""
        return self.kind, self.target


THOROUGH = Change("probes", "", "all")  # no change of the input: every probe runs on it
REDRAWN = Change("draw", "", "fresh", "the data is drawn anew")


@dataclass(frozen=True)
class Variation:
    sizes: Sizes
    changes: tuple[Change, ...] = ()
    seed: int = 0  # of the data that is drawn

    @property
    def ways(self) -> list[str]:
        return [each.way for each in self.changes if each.way]

    def with_changes(self, more: Iterable[Change]) -> "Variation":
        by_knob = {each.knob: each for each in (*self.changes, *more)}
        return replace(self, changes=tuple(by_knob[knob] for knob in sorted(by_knob)))

    def without(self, changes: Sequence[Change]) -> "Variation":
        return replace(self, changes=tuple(each for each in self.changes if each not in changes))

    def resized(self, dimensions: int | Sequence[int], size: int) -> "Variation":
        moved = [dimensions] if isinstance(dimensions, int) else dimensions
        sizes = (size if at in moved else old for at, old in enumerate(self.sizes))
        return replace(self, sizes=tuple(sizes))


@dataclass(frozen=True)
class Dimension:
    """Axes that only change together, named after the first."""

    name: str  # as in "a.shape[1]"
    size: int  # in the example
    step: int = 1  # the reference takes only multiples of this
    divides: int | None = None  # a dimension that must be a multiple of this one
    within: int | None = None  # a dimension that must grow with this one, past the example's size
    small: int = 0  # a small size that the kernel takes
    longest: int = 0  # the most that can be afforded, with the others small


@dataclass(frozen=True)
class Extent:
    """The length of an axis, or another number that grows with some dimensions."""

    example: int
    dimensions: tuple[int, ...] = ()
    surplus: int = 0  # the part that does not grow, as in one more offset than there are segments


@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...] = ()
    shapes: dict[str, tuple[Extent, ...]] = field(default_factory=dict)  # by argument
    changes: tuple[Change, ...] = ()  # of one knob, the mildest comes first
    remarks: tuple[str, ...] = ()  # on what cannot be varied
    fingerprint: str = ""  # of the functions' names and the example's shapes

    @property
    def example(self) -> Sizes:
        return tuple(each.size for each in self.dimensions)

    def length(self, extent: Extent, sizes: Sizes) -> int:
        ratios = (Fraction(sizes[at], self.dimensions[at].size) for at in extent.dimensions)
        return math.ceil((extent.example - extent.surplus) * math.prod(ratios)) + extent.surplus

    def shape(self, name: str, sizes: Sizes) -> list[int]:
        return [self.length(each, sizes) for each in self.shapes[name]]

    def elements(self, sizes: Sizes) -> int:
        """Of the largest argument that changes its size."""
        moving = (name for name, axes in self.shapes.items() if any(a.dimensions for a in axes))
        return max((math.prod(self.shape(name, sizes)) for name in moving), default=0)

    def settled(self, variation: Variation) -> Variation:
        """With sizes raised to what the other dimensions and the changes ask of them."""
        pairs = zip(variation.sizes, self.dimensions, strict=True)
        sizes = [multiple(size, each.step) for size, each in pairs]
        for first, second in (tie for change in variation.changes for tie in change.ties):
            sizes[second] = sizes[first]
        for at, each in enumerate(self.dimensions):
            if each.divides is not None and sizes[at]:
                sizes[each.divides] = multiple(sizes[each.divides], sizes[at])
            if each.within is not None:
                outer = self.dimensions[each.within]
                room = max(sizes[at], -(-sizes[at] * outer.size // each.size))
                least = room if sizes[at] > each.size else min(room, outer.size)
                sizes[each.within] = multiple(max(sizes[each.within], least), outer.step)
        return replace(variation, sizes=tuple(sizes))

    def options(self, knob: tuple[str, str]) -> list[Change]:
        return [each for each in self.changes if each.knob == knob]


def multiple(size: int, step: int) -> int:
    """The least multiple of `step` that is no less than `size`."""
    return -(-size // step) * step
