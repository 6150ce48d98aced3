"""A call as a case. What ATK has no key for goes under the key `trueport`."""

from typing import Any

import torch

from trueport.cases.model import RECORDING_FORMAT
from trueport.cases.ranges import Choice, Range, Uniform
from trueport.cases.writer import Written, spell_number, spell_range
from trueport.check.sources.calls.call import OperatorCall
from trueport.tensors.arguments import Slot, UnfitError
from trueport.tensors.dtypes import TENSOR_DTYPES
from trueport.tensors.host import dtype_name, is_inexact, widen
from trueport.torch_private import schema_of

MOST_VALUES = 16_384  # of one tensor; a larger one keeps only its range

_FEW = 4  # distinct values, as in a mask of 0 and -inf
_DTYPES: dict[type, str] = {
    bool: "bool",
    int: "int",
    float: "fp64",
    str: "string",
    torch.dtype: "torch_dtype",
    torch.layout: "torch_layout",
    torch.memory_format: "torch_memory_format",
}


def describe_call(
    call: OperatorCall, number: int, where: str, keeps_floats: bool = False
) -> Written:
    """Raises UnfitError for an argument that the format cannot hold."""
    packet, _, overload = call.operator.name().replace("::", ".").partition(".")[2].partition(".")
    declared = {each.name: each for each in schema_of(call.operator).arguments}
    inputs = []
    for name, value in call.values.items():
        # A device is the backend's to choose.
        if isinstance(value, torch.device) or (value is None and _is_default(declared[name])):
            continue
        is_tensor = "Tensor" in str(declared[name].type)
        if not isinstance(value, list):
            inputs.append({"name": name} | _descriptor(call, value, is_tensor, keeps_floats))
            continue
        members = [_descriptor(call, member, is_tensor, keeps_floats) for member in value]
        members = members or [_descriptor(call, None, False, False) | {"trueport": {"empty": True}}]
        inputs.append([{"name": name} | each | {"type": each["type"] + "s"} for each in members])
    return {
        "id": number,
        "name": f"torch.ops.{call.operator.namespace}.{packet}.{overload or 'default'}",
        "inputs": inputs,
        "trueport": {"format": RECORDING_FORMAT, "where": where},
    }


def _is_default(argument: Any) -> bool:
    return bool(argument.has_default_value() and argument.default_value is None)


def _descriptor(call: OperatorCall, value: Any, is_tensor: bool, keeps_floats: bool) -> Any:
    if isinstance(value, Slot):
        return _tensor(call, value.index, keeps_floats)
    if value is None:
        return {
            "type": "tensor" if is_tensor else "attr",
            "dtype": "fp32",
            "range_values": "default",
        }
    dtype = _DTYPES.get(type(value))
    if dtype is None or (isinstance(value, torch.dtype) and dtype_name(value) not in TENSOR_DTYPES):
        raise UnfitError
    spelled = str(value) if dtype.startswith("torch_") else spell_number(value)
    return {"type": "attr", "dtype": dtype, "range_values": [spelled]}


def _tensor(call: OperatorCall, slot: int, keeps_floats: bool) -> Written:
    tensor, geometry = call.tensors[slot], next(iter(call.geometries[slot:]), None)
    if dtype_name(tensor.dtype) not in TENSOR_DTYPES:
        raise UnfitError
    written: Written = {
        "type": "tensor",
        "dtype": dtype_name(tensor.dtype),
        "shape": [*tensor.shape],
    }
    observed = _observed(tensor)
    extras: Written = {}
    if geometry and not geometry.is_plain(tensor.shape):
        extras = {"strides": list(geometry.strides), "offset": geometry.offset}
        extras |= {} if geometry.storage is None else {"storage": geometry.storage}
    # Indices, masks and offsets are valid only as they are.
    is_exact = not is_inexact(tensor) or (keeps_floats and not tensor.is_complex())
    is_constant = isinstance(observed, Choice) and len(observed.items) == 1
    if is_exact and not is_constant and tensor.numel() <= MOST_VALUES:
        values = tensor.to(torch.uint8) if tensor.dtype == torch.bool else tensor
        extras["values"] = [spell_number(each) for each in values.view(-1).tolist()]
    return (
        written | {"range_values": spell_range(observed)} | ({"trueport": extras} if extras else {})
    )


def _observed(tensor: torch.Tensor) -> Range:
    low: float
    high: float
    if not tensor.numel():
        return Choice((0,))
    if not is_inexact(tensor):
        low, high = (int(each) for each in (tensor.numpy().min(), tensor.numpy().max()))
        return Choice((low,)) if low == high else Uniform(low, high)
    numbers = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    numbers = (widen(numbers) if numbers.itemsize < 2 else numbers).view(-1)
    few = numbers[:: len(numbers) // 4096 + 1].unique()
    if (
        len(few) <= _FEW < len(numbers)
        and not tensor.is_complex()
        and torch.isin(numbers, few).all()
    ):
        return Choice(tuple(few.tolist()))
    low, high = (float(each) for each in numbers.aminmax())
    if not high - low < torch.inf:
        finite = numbers[numbers.isfinite()]
        if not len(finite):
            return Choice((float(numbers[0]),))
        low, high = (float(each) for each in finite.aminmax())
    return Choice((low,)) if low == high else Uniform(low, high)
