"""All that the rules of an audit can see."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from trueport.int8.audits.cache import Cache, Entry
from trueport.int8.codes.audit import CODES
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.pictures import Profile

if TYPE_CHECKING:
    from trueport.int8.audits.resolved import ResolvedCache
    from trueport.int8.statistics.summary import TensorStatistics


class Measured(NamedTuple):
    """What a cache's range does to the tensor that real data gives."""

    peak: float
    clipped_share: float
    decibels: float  # signal to noise
    is_clipped: bool  # whether clipping makes more of the noise than rounding
    best_range: float
    best_decibels: float


@dataclass
class Context:
    cache: Cache
    preprocess: Preprocess | None = None
    resolved: "ResolvedCache | None" = None  # with --model
    statistics: "dict[str, TensorStatistics]" = field(default_factory=dict)  # with --data
    measured: dict[str, Measured] = field(default_factory=dict)  # likewise
    blamed: set[str] = field(default_factory=set)  # by an earlier rule's warning or error

    @property
    def unblamed(self) -> list[Entry]:
        """The activations with a scale of their own that no rule has blamed yet."""
        return [each for each in self.cache.inheritors if each.name not in self.blamed]

    @cached_property
    def inputs(self) -> list[Entry]:
        if not self.resolved:
            return self.cache.likely_inputs()
        return [*filter(None, map(self.resolved.entry, self.resolved.model.graph.inputs))]

    def blame(self, kind: str, entries: Sequence[Entry], message: str) -> Diagnostic:
        """A finding about these entries, the first foremost, and those that inherit from them."""
        ranges = {each.name: each.amax for each in entries}
        others = (other.name for each in entries for other in self.cache.inheritors.get(each, ()))
        subjects = [*ranges, *others]
        return CODES.one(kind, subjects[0], message, ranges, subjects, count=len(ranges))

    def profile(self) -> Profile:
        entries = self.resolved.in_running_order() if self.resolved else self.cache.entries.values()
        tensors = (
            seen.pictured(each.profile)
            if (seen := self.statistics.get(each.name))
            else each.profile
            for each in entries
        )
        return Profile(order="model" if self.resolved else "file", tensors=tuple(tensors))
