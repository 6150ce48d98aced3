"""All that the rules of an audit can see."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from trueport.int8.audits.entries import Cache, Entry
from trueport.int8.findings import Concern, finding
from trueport.onnx_graph.data.preprocess import Preprocess

if TYPE_CHECKING:
    from trueport.int8.audits.binding import Binding
    from trueport.int8.audits.measuring import Measured


@dataclass
class Evidence:
    cache: Cache
    preprocess: Preprocess | None = None
    binding: "Binding | None" = None  # with --model
    measured: "dict[str, Measured]" = field(default_factory=dict)  # with --data
    blamed: set[str] = field(default_factory=set)  # by an earlier rule's warning or error

    @property
    def open(self) -> list[Entry]:
        """The activations with a scale of their own that no rule has blamed yet."""
        return [each for each in self.cache.heirs if each.name not in self.blamed]

    @cached_property
    def inputs(self) -> list[Entry]:
        if not self.binding:
            return self.cache.likely_inputs()
        return [*filter(None, map(self.binding.entry, self.binding.model.graph.inputs))]

    def concern(self, kind: str, entries: Iterable[Entry], message: str) -> Concern:
        """A finding about these entries, the first foremost, and those that inherit from them."""
        ranges = {each.name: each.amax for each in entries}
        heirs = [
            heir.name for n in ranges for heir in self.cache.heirs.get(self.cache.entries[n], ())
        ]
        return finding(kind, next(iter(ranges)), message, len(ranges), ranges), [*ranges, *heirs]
