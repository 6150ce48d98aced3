"""Pairing a case's arguments with a function's parameters: by name, and the rest by position."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trueport.atk.aclnn import plain_name
from trueport.tensors.arguments import Named, Slot
from trueport.torch_private import Overload, schema_of


@dataclass(frozen=True)
class Parameter:
    name: str
    required: bool
    keyword_only: bool
    is_written: bool
    accepts: Callable[[Any], bool] = lambda value: True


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


def signature_parameters(signature: inspect.Signature) -> list[Parameter]:
    return [
        Parameter(name, each.default is each.empty, each.kind is each.KEYWORD_ONLY, name == "out")
        for name, each in signature.parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def match(arguments: Sequence[Named], parameters: Sequence[Parameter]) -> dict[str, Any] | None:
    """Each parameter's value, in the parameters' order, or None if the arguments do not fit."""
    free = list(parameters)
    values: dict[str, Any] = {}
    unplaced = []
    for name, value in arguments:
        twin = next(
            (each for each in free if name and plain_name(each.name) == plain_name(name)), None
        )
        if twin and twin.accepts(value):
            values[twin.name] = value
            free.remove(twin)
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
