"""Keeping the distinct calls that a piece of code makes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from torch.overrides import TorchFunctionMode

from trueport.check.kept.call import KeptCall, UnfitError, has_memory, tensors_in
from trueport.check.sweeps.samples import Sample, Source
from trueport.check.sweeps.traits import axes_of, sample_of, traits_of
from trueport.check.sweeps.variants import destinations, family, variants_of
from trueport.torch_private import (
    Intercept,
    Overload,
    Packet,
    outside_modes,
    overload_for,
)

Arguments = tuple[Any, ...]

_MOST_GLANCES = 2


class Recorder:
    """Sends a sample for each call that has a trait that the operator's earlier calls lacked."""

    def __init__(
        self,
        source: Source,
        scope: Collection[str],
        most_elements: int,
        send: Callable[[Sample], None],
        is_covered: Callable[[str], bool] = lambda operator: False,
    ) -> None:
        """`is_covered` tells the operators that have better sources, and so get a glance only."""
        self.is_covered, self._glances = is_covered, Counter[Overload]()
        self.source, self.scope, self.most_elements, self.send = source, scope, most_elements, send
        self._seen: dict[tuple[str, int], set[str]] = defaultdict(set)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with Intercept(self._run):
            yield

    @contextmanager
    def recording_composites_too(self) -> Iterator[None]:
        """Autograd takes a composite operator apart before the dispatcher can show it."""
        with _CallsFromPython(self._run), self.recording():
            yield

    def keep(self, call: KeptCall, result: Any) -> None:
        if not all(map(has_memory, tensors_in(result))):
            return
        shared, axes, sample = traits_of(call, result), axes_of(call), None
        for operator in (call.operator, *variants_of(call, result)):
            sibling = None if operator is call.operator else call.operator.name()
            traits, seen = shared | {f"via {sibling}"}, self._seen[operator.name(), axes]
            if operator.name() in self.scope and not traits <= seen:
                seen |= traits
                sample = sample or sample_of(call, self.source, traits)
                self.send(replace(sample, name=operator.name(), sibling=sibling, traits=traits))

    def _run(self, operator: Overload, args: Arguments, kwargs: dict[str, Any]) -> Any:
        call = None
        if self._wants(operator, [*args, *kwargs.values()]):
            with outside_modes(), suppress(UnfitError):
                call = KeptCall.dispatched(operator, args, kwargs)
        result = operator(*args, **kwargs)
        if call:
            with outside_modes():
                self.keep(call, result)
        return result

    def _wants(self, operator: Overload, values: list[Any]) -> bool:
        self._glances[operator] += 1
        if self._glances[operator] > _MOST_GLANCES and self.is_covered(operator.name()):
            return False
        # Inside ATen a destination mostly starts empty, and so could have no guards.
        if operator.namespace == "aten" and destinations(operator):
            return False
        if not any(each.name() in self.scope for each in (operator, *family(operator))):
            return False
        return sum(each.numel() for each in tensors_in(values)) <= self.most_elements


class _CallsFromPython(TorchFunctionMode):
    def __init__(self, run: Callable[[Overload, Arguments, dict[str, Any]], Any]) -> None:
        self.run = run

    def __torch_function__(
        self, func: Any, types: Any, args: Arguments = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, Packet):
            func = overload_for(func, args, kwargs)
        return self.run(func, args, kwargs) if isinstance(func, Overload) else func(*args, **kwargs)
