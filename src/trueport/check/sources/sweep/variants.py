"""The `out=` and in-place forms of a functional operator, which must compute what it does."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch

from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform
from trueport.check.binding import schema_parameters
from trueport.check.sources.calls.call import OperatorCall
from trueport.tensors.arguments import Slot, slots_in
from trueport.tensors.host import Function, flatten, generator
from trueport.torch_private import Overload, find_operator, out_arguments, overloads, schema_of

_OPTIONS = {"dtype", "layout", "device", "pin_memory"}  # a factory's `out` takes their place


@cache
def family(operator: Overload) -> list[Overload]:
    """The overloads that take the same arguments, and write the result into a tensor."""
    schema = schema_of(operator)
    if out_arguments(operator) or not schema.returns:
        return []
    name, written = schema.name, _written(operator)
    spellings = [name, f"{name}_", name.replace("::__", "::__i")]
    packets = [packet for each in dict.fromkeys(spellings) if (packet := find_operator(each))]
    found = []
    for other in (each for packet in packets for each in overloads(packet)):
        outs = out_arguments(other)
        if not outs:
            first = [each.name for each in schema.arguments[:1]]
            fits = not written and _written(other) == first and len(schema.returns) == 1
        else:
            fits = len(outs) == len(schema.returns) and _written(other) == written + outs
        if fits and _signature(other) in (_signature(operator), _signature(operator, _OPTIONS)):
            found.append(other)
    return found


def variants_of(call: OperatorCall, result: Any) -> Iterator[Overload]:
    """Those of the family that can hold this result."""
    for other in family(call.operator):
        if out_arguments(other) or _only_restrides(other):
            yield other
            continue
        targets = [call.tensors[slot] for slot in slots_in(call.values[_written(other)[0]])]
        results = flatten(result)
        if len(targets) == len(results) and all(
            each.shape == target.shape and each.dtype in (target.dtype, torch.bool)
            for each, target in zip(results, targets, strict=True)
        ):
            yield other


def as_variant(
    call: OperatorCall, variant: Overload, seed: int
) -> tuple[OperatorCall, Function | None]:
    """The call of a variant, and the functional form dressed as it, to be its reference."""
    names = {each.name for each in schema_of(variant).arguments}
    values = {name: value for name, value in call.values.items() if name in names}
    tensors, functional, outs = list(call.tensors), call.bound(), out_arguments(variant)
    if outs:
        returned = functional([tensor.clone() for tensor in tensors])
        for name, result in zip(outs, returned if len(outs) > 1 else [returned], strict=True):
            slots = []
            for like in result if isinstance(result, list | tuple) else [result]:
                slots.append(Slot(len(tensors)))
                random = generator(seed, len(tensors))
                tensors.append(draw_tensor(like.shape, like.dtype, Uniform(-100, 100), random))
            values[name] = slots if isinstance(result, list | tuple) else slots[0]
    targets = [slot for name in outs or _written(variant) for slot in slots_in(values[name])]

    def reference(operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        results = zip(targets, flatten(functional(operands)), strict=True)
        filled = [operands[slot].copy_(result) for slot, result in results]
        return filled if schema_of(variant).returns else []

    return OperatorCall(variant, values, tensors), None if _only_restrides(variant) else reference


def _only_restrides(operator: Overload) -> bool:
    return torch.Tag.inplace_view in operator.tags


def _written(operator: Overload) -> list[str]:
    return [each.name for each in schema_parameters(operator) if each.is_written]


def _signature(operator: Overload, without: set[str] | None = None) -> list[tuple[str, str]]:
    arguments = [each for each in schema_of(operator).arguments if not each.is_out]
    dropped = without if without and without <= {each.name for each in arguments} else ()
    return [(each.name, str(each.type)) for each in arguments if each.name not in dropped]
