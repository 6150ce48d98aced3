"""Pairing a call's arguments with a function's parameters: by name, and the rest by position."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from typing_extensions import Self

from trueport.atk.aclnn import plain_name
from trueport.tensors.arguments import Named, Slot, filled, leaves_of, slots_in
from trueport.torch_private import Overload, Packet, overloads, schema_of

_PYTHON_TYPES: dict[str, Any] = {
    "TensorType": Slot,
    "IntType": int,
    "SymIntType": int,
    "BoolType": int,
    "SymBoolType": int,
    "FloatType": int | float,
    "NumberType": int | float | complex,
    "StringType": str,
    "DeviceObjType": str,
    "ScalarTypeType": torch.dtype,
    "LayoutType": torch.layout,
    "MemoryFormatType": torch.memory_format,
}


class BindingError(TypeError):
    def __init__(self, function: Any, arguments: Sequence[Named]) -> None:
        super().__init__(f"the arguments do not fit {name_of(function)}")
        self.function, self.arguments = function, arguments


@dataclass(frozen=True)
class Parameter:
    name: str
    required: bool
    keyword_only: bool
    is_written: bool
    accepts: Callable[[Any], bool] = lambda value: True


@dataclass(frozen=True)
class Bound:
    """A function, and the way to call it on the tensors of a call."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    values: dict[str, Any] = field(default_factory=dict)  # by parameter, where those are known
    overload: Overload | None = None  # the schema that the call follows
    destinations: tuple[str, ...] = ()  # written parameters that trueport has to supply
    _callee: tuple[Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # As an attribute, torch 2.11 would compile `Tensor.add_` as a method of this class.
        object.__setattr__(self, "_callee", (self.function,))

    @classmethod
    def by_name(cls, operator: Overload, values: dict[str, Any]) -> Self:
        """For values that are known to fit the schema."""
        return cls(operator, (), values, values, operator)

    @property
    def arguments(self) -> list[Named]:
        return [*(("", value) for value in self.args), *self.kwargs.items()]

    @property
    def parameters(self) -> dict[str, frozenset[int]]:
        """The slots that each one is given. One that is left at its default has none."""
        if self.overload:
            names = [each.name for each in schema_parameters(self.overload)]
        else:
            signature = signature_of(self.function)
            names = list(signature.parameters) if signature else []
        values = dict.fromkeys(names) | self.kwargs | self.values
        return {
            name: frozenset(leaf.index for leaf in leaves_of(value) if isinstance(leaf, Slot))
            for name, value in values.items()
        }

    def on(self, device: torch.device) -> "Bound":
        """A factory has no operand to follow, so it is told the device."""
        parameters = (
            schema_of(self.function).arguments if isinstance(self.function, Overload) else []
        )
        names = [each.name for each in parameters[len(self.args) :] if "Device" in str(each.type)]
        return replace(self, kwargs=self.kwargs | dict.fromkeys(names, device)) if names else self

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        return self._callee[0](*filled(self.args, tensors), **filled(self.kwargs, tensors))


def bind(function: Any, arguments: Sequence[Named], aten: Any = None) -> Bound | None:
    """`aten` is the ATen operator behind `function`. Returns None if the arguments do not fit."""
    if isinstance(function, Overload):
        strict, loose = (schema_parameters(function, wraps) for wraps in (False, True))
        return _by_parameters(function, strict, arguments) or _by_parameters(
            function, loose, arguments
        )
    if isinstance(function, Packet):
        fits = best_fits(overloads(function), arguments)
        return fits[0] if fits else None
    written = _as_written(function, arguments)
    schema = next(iter(best_fits(overloads(aten), arguments)), None) if aten else None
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


def bind_kernel(
    function: Any, call: Sequence[Named], slots: int, extras: Mapping[str, Any] | None = None
) -> Bound:
    """A kernel may want destinations, which get slots from `slots`, and may ask for extras."""
    if extras and (isinstance(function, Overload | Packet) or signature_of(function)):
        others = {name: each for name, each in extras.items() if name not in dict(call)}
        call = [*call, *offered(function, others)]
    if bound := bind(function, call) or bind_with_destinations(function, call, slots):
        return bound
    raise BindingError(function, call)


def offered(function: Any, extras: Mapping[str, Any]) -> list[Named]:
    """Those of the extras that a function asks for by name."""
    if isinstance(function, Overload | Packet):
        schemas = map(schema_of, overloads(function))
        wanted = {argument.name for schema in schemas for argument in schema.arguments}
    else:
        signature = signature_of(function)
        wanted = set(signature.parameters if signature else extras)
    return [(name, value) for name, value in extras.items() if name in wanted]


def bind_with_destinations(function: Any, arguments: Sequence[Named], first: int) -> Bound | None:
    """Bind a function that wants its results' tensors passed in. They get slots from `first`."""
    if isinstance(function, Overload | Packet):
        options = [(each, schema_parameters(each)) for each in overloads(function)]
    else:
        signature = signature_of(function)
        options = [(function, _signature_parameters(signature))] if signature else []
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


def is_module(function: Any) -> bool:
    return inspect.isclass(function) and issubclass(function, torch.nn.Module)


def name_of(function: Any) -> str:
    if isinstance(function, Overload):
        return str(function.name())
    if isinstance(function, functools.partial):
        return name_of(function.func)
    if inspect.ismethod(function):  # every autograd function inherits one `apply`
        return f"{name_of(function.__self__)}.{function.__name__}"
    # An object's own text may hold its address, which differs from run to run.
    name = str(getattr(function, "__qualname__", function))
    is_object = isinstance(function, torch.nn.Module) or " at 0x" in name
    return type(function).__qualname__ if is_object else name


def signature_of(function: Any) -> inspect.Signature | None:
    is_instance = isinstance(function, torch.nn.Module)
    try:
        return inspect.signature(function.forward if is_instance else function)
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
    matched = _by_parameters(written.function, _signature_parameters(signature), arguments)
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
    values = _match(arguments, parameters)
    if values is None:
        return None
    args, kwargs = [], dict(values)
    for parameter in parameters:
        if parameter.keyword_only or parameter.name not in values:
            break
        args.append(kwargs.pop(parameter.name))
    overload = function if isinstance(function, Overload) else None
    return Bound(function, tuple(args), kwargs, values, overload)


@cache
def schema_parameters(overload: Overload, wraps_numbers: bool = False) -> list[Parameter]:
    """With `wraps_numbers` a number may stand for a tensor, as it does in `add.Tensor(x, 1)`."""

    def parameter(argument: Any) -> Parameter:
        def accepts(value: Any) -> bool:
            is_number = isinstance(value, int | float) and str(argument.type) == "Tensor"
            fits = _is_of_type(value, argument.real_type, bool(argument.N))
            return fits or (wraps_numbers and is_number and not argument.alias_info)

        return Parameter(
            argument.name,
            required=not argument.has_default_value(),
            keyword_only=argument.kwarg_only,
            is_written=bool(argument.alias_info and argument.alias_info.is_write),
            accepts=accepts,
        )

    return [parameter(argument) for argument in schema_of(overload).arguments]


def _signature_parameters(signature: inspect.Signature) -> list[Parameter]:
    return [
        Parameter(name, each.default is each.empty, each.kind is each.KEYWORD_ONLY, name == "out")
        for name, each in signature.parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _match(arguments: Sequence[Named], parameters: Sequence[Parameter]) -> dict[str, Any] | None:
    """Each parameter's value, in the parameters' order, or None if the arguments do not fit."""
    free = list(parameters)
    values: dict[str, Any] = {}
    unplaced = []
    for name, value in arguments:
        same = next(
            (each for each in free if name and plain_name(each.name) == plain_name(name)), None
        )
        if same and same.accepts(value):
            values[same.name] = value
            free.remove(same)
        else:
            unplaced.append(value)
    for each in free:
        # A stray tensor is never taken for a destination.
        if unplaced and each.accepts(unplaced[0]) and not (each.keyword_only and each.is_written):
            values[each.name] = unplaced.pop(0)
        elif each.required:
            return None
    if unplaced:
        return None
    return {each.name: values[each.name] for each in parameters if each.name in values}


def _is_of_type(value: Any, declared: Any, one_for_all: bool) -> bool:
    kind = declared.kind()
    if kind == "OptionalType":
        return value is None or _is_of_type(value, declared.getElementType(), one_for_all)
    if kind == "ListType":  # `int[2]` also takes a single number
        is_list = isinstance(value, list | tuple)
        return (is_list or one_for_all) and all(
            _is_of_type(member, declared.getElementType(), False)
            for member in (value if is_list else [value])
        )
    if isinstance(value, bool) and kind in ("IntType", "SymIntType"):
        return False
    return isinstance(value, _PYTHON_TYPES.get(kind, ()))
