"""A function together with the way to call it on a case's arguments."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from trueport.check.operators.matching import (
    Parameter,
    match,
    schema_parameters,
    signature_parameters,
)
from trueport.tensors.arguments import Named, Slot, filled, slots_in
from trueport.torch_private import Overload, Packet, overloads, schema_of


@dataclass(frozen=True)
class Bound:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    values: dict[str, Any] = field(default_factory=dict)  # by parameter, where those are known
    overload: Overload | None = None  # the schema that the call follows
    destinations: tuple[str, ...] = ()  # written parameters that trueport has to supply

    @property
    def arguments(self) -> list[Named]:
        return [*(("", value) for value in self.args), *self.kwargs.items()]

    def on(self, device: torch.device) -> "Bound":
        """A factory has no operand to follow, so it is told the device."""
        parameters = (
            schema_of(self.function).arguments if isinstance(self.function, Overload) else []
        )
        names = [each.name for each in parameters[len(self.args) :] if "Device" in str(each.type)]
        return replace(self, kwargs=self.kwargs | dict.fromkeys(names, device)) if names else self

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        return self.function(*filled(self.args, tensors), **filled(self.kwargs, tensors))


def bind(function: Any, arguments: Sequence[Named], twin: Any = None) -> Bound | None:
    """`twin` is the ATen operator behind `function`. Returns None if the arguments do not fit."""
    if isinstance(function, Overload):
        strict, loose = (schema_parameters(function, wraps) for wraps in (False, True))
        return _by_parameters(function, strict, arguments) or _by_parameters(
            function, loose, arguments
        )
    if isinstance(function, Packet):
        fits = best_fits(overloads(function), arguments)
        return fits[0] if fits else None
    written = _as_written(function, arguments)
    schema = next(iter(best_fits(overloads(twin), arguments)), None) if twin else None
    signature = signature_of(function)
    if signature:
        bound = _by_signature(written, signature, arguments)
        return bound and replace(bound, overload=schema.overload if schema else None)
    if schema is None:
        return written
    # A builtin has no signature, but takes its schema's names, with `input` for `self`.
    known = {"input", *schema.values} - {"self"}
    if inspect.ismethoddescriptor(function) and not written.args:
        known = set()
    form = written if written.kwargs.keys() <= known else schema
    return replace(schema, function=function, args=form.args, kwargs=form.kwargs)


def bind_with_destinations(function: Any, arguments: Sequence[Named], first: int) -> Bound | None:
    """Bind a function that wants its results' tensors passed in. They get slots from `first`."""
    if isinstance(function, Overload | Packet):
        options = [(each, schema_parameters(each)) for each in overloads(function)]
    else:
        signature = signature_of(function)
        options = [(function, signature_parameters(signature))] if signature else []
    for option, parameters in options:
        names = tuple(each.name for each in parameters if each.is_written and each.required)
        extra = [(name, Slot(first + position)) for position, name in enumerate(names)]
        if names and (bound := _by_parameters(option, parameters, [*arguments, *extra])):
            return replace(bound, destinations=names)
    return None


def best_fits(candidates: Sequence[Overload], arguments: Sequence[Named]) -> list[Bound]:
    """The overloads that fit with the most matching names, and the fewest defaults."""
    ranked = []
    for overload in candidates:
        parameters = schema_parameters(overload)
        if bound := _by_parameters(overload, parameters, arguments):
            named = sum(name in bound.values for name, _ in arguments)
            ranked.append(((-named, len(parameters)), bound))
    best = min((rank for rank, _ in ranked), default=None)
    return [bound for rank, bound in ranked if rank == best]


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def declared_writes(bound: Bound) -> frozenset[int]:
    assert bound.overload
    written = [each.name for each in schema_parameters(bound.overload) if each.is_written]
    return _slots_of(bound, written)


def declared_aliases(bound: Bound) -> frozenset[int]:
    """The tensors whose memory a result may share."""
    assert bound.overload
    schema = schema_of(bound.overload)
    if not any(result.alias_info for result in schema.returns):
        return frozenset()
    return _slots_of(bound, [each.name for each in schema.arguments if each.alias_info])


def _slots_of(bound: Bound, names: Sequence[str]) -> frozenset[int]:
    return frozenset(slot for name in names for slot in slots_in(bound.values.get(name)))


def _as_written(function: Any, arguments: Sequence[Named]) -> Bound:
    args = tuple(value for name, value in arguments if not name)
    return Bound(function, args, {name: value for name, value in arguments if name})


def _by_signature(
    written: Bound, signature: inspect.Signature, arguments: Sequence[Named]
) -> Bound | None:
    in_order = Bound(written.function, tuple(value for _, value in arguments), {})
    matched = _by_parameters(written.function, signature_parameters(signature), arguments)
    for form in filter(None, (written, matched, in_order)):
        try:
            values = signature.bind(*form.args, **form.kwargs).arguments
        except TypeError:
            continue
        return replace(form, values=values)
    return None


def _by_parameters(
    function: Any, parameters: Sequence[Parameter], arguments: Sequence[Named]
) -> Bound | None:
    values = match(arguments, parameters)
    if values is None:
        return None
    args, kwargs = [], dict(values)
    for parameter in parameters:
        if parameter.keyword_only or parameter.name not in values:
            break
        args.append(kwargs.pop(parameter.name))
    overload = function if isinstance(function, Overload) else None
    return Bound(function, tuple(args), kwargs, values, overload)
