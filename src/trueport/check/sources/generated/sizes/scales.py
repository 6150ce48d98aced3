"""The sizes at which one workload can be afforded."""

from functools import cached_property

from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.sizes import Cost, Resizer

SMALL = Cost(2**17, 2**24)  # for most calls
LARGE = Cost(2**23, 2**30)  # for a few
_INNERMOST = 2


class Scales:
    def __init__(self, resizer: Resizer, large: Cost) -> None:
        self.resizer, self.own, self.large = resizer, resizer.own, large
        self.base = resizer.reduced(SMALL)

    @cached_property
    def largest(self) -> Sizes:
        return self.resizer.reduced(self.large)

    def affords(self, sizes: Sizes) -> bool:
        return bool((cost := self.resizer.cost(sizes)) and cost.fits(self.large))

    def changed(self, sizes: Sizes) -> list[str]:
        return [name for name, size in self.own.items() if sizes[name] != size]

    def with_whole(self, *names: str) -> list[Sizes]:
        """The cheapest first."""
        options = [self.resizer.reduced(budget, names) for budget in (SMALL, self.large)]
        return [x for at, x in enumerate(options) if x not in options[:at] and self.affords(x)]

    def beyond(self, block: int) -> list[Sizes]:
        """Each has one of the innermost lengths too long for a block that holds the own."""
        names = [name for name in self.resizer.names if self.own[name] <= block][-_INNERMOST:]
        options = (self.resizer.lengthened(name, block, SMALL) for name in reversed(names))
        return [each for each in options if each]

    def nearest(self) -> list[Sizes]:
        """Sizes that together come as near to the own ones as can be afforded."""
        if self.affords(self.own):
            return [self.own] * (self.own != self.base)
        wholes = [self.with_whole(name)[:1] for name in self.changed(self.base)]
        options = [each for found in wholes for each in found]
        options += [self.largest] * (not all(wholes))
        return [x for at, x in enumerate(options) if x not in [self.base, *options[:at]]]
