"""All that the rules of an audit can see."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from trueport.int8.audits.cache import Cache, Entry
from trueport.int8.codes.audit import CODES
from trueport.onnx_graph.data.preprocess import Preprocess
from trueport.onnx_graph.diagnostics import Diagnostic

if TYPE_CHECKING:
    from trueport.int8.audits.noise import Measured
    from trueport.int8.audits.resolved import ResolvedCache


@dataclass
class Context:
    cache: Cache
    preprocess: Preprocess | None = None
    resolved: "ResolvedCache | None" = None  # with --model
    measured: "dict[str, Measured]" = field(default_factory=dict)  # with --data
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
