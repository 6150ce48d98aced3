"""The memory that a case needs, worked out before anything is allocated."""

import fcntl
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import ByteSize

from trueport.cases.draw import torch_dtype
from trueport.cases.model import Descriptor
from trueport.check.binding import Bound, is_module
from trueport.check.settings import USUAL_MEMORY
from trueport.check.sources.case.arguments import CaseArguments
from trueport.errors import tolerating
from trueport.tensors.host import flatten
from trueport.tensors.layouts import Geometry

_COPIES = 10  # the data, its second draw, each side's copies, and buffers with gaps
_FP64_COPIES = 10  # for judging a float that is not the reference's bit for bit


def excess(arguments: CaseArguments, stock: Bound | None, budget: int) -> str | None:
    """Why the case is over the budget, if it is. `stock` is its reference, if torch's own."""
    tensors = [
        (max(each.elements, _reach(each, geometry) // _COPIES), torch_dtype(each.dtype))
        for each, geometry in zip(arguments.descriptors, arguments.geometries, strict=True)
    ]
    # Shape inference takes seconds to import, and a user's function may not survive it.
    if _need(tensors) <= budget and stock and _need([(_most(arguments), torch.float64)]) > budget:
        tensors = max(tensors, _outputs(arguments, stock), key=_need)
    return excess_of(tensors, budget)


def excess_of(tensors: Sequence[tuple[int, torch.dtype]], budget: int) -> str | None:
    """For numbers of elements, and their dtypes."""
    if _need(tensors) <= budget:
        return None
    size = sum(elements * dtype.itemsize for elements, dtype in tensors)
    return (
        f"its tensors hold {_spell(size)} and checking them takes about {_spell(_need(tensors))}, "
        f"over the memory budget of {_spell(budget)}"
    )


@contextmanager
def taking_turns(arguments: CaseArguments) -> Iterator[None]:
    """Of the cases that need more than a worker's share, one runs on a machine at a time."""
    tensors = [(each.elements, torch_dtype(each.dtype)) for each in arguments.descriptors]
    with ExitStack() as stack:
        if _need(tensors) > USUAL_MEMORY:
            fcntl.flock(stack.enter_context(Path(__file__).open("rb")), fcntl.LOCK_EX)
        yield


def _reach(tensor: Descriptor, geometry: Geometry | None) -> int:
    """The elements of the buffer that a recorded layout needs, which is copied a few times."""
    if geometry is None or not tensor.elements:
        return 0
    return 3 * (
        geometry.span(tensor.shape or ()) + (geometry.storage is not None) * geometry.offset
    )


def _need(tensors: Iterable[tuple[int, torch.dtype]]) -> int:
    def per_element(dtype: torch.dtype) -> int:
        wide = 16 if dtype.is_complex else 8 * dtype.is_floating_point
        return _COPIES * dtype.itemsize + _FP64_COPIES * wide

    return sum(elements * per_element(dtype) for elements, dtype in tensors)


def _most(arguments: CaseArguments) -> int:
    """A generous guess at a result's elements: it may join the longest axes, and be repeated."""
    shapes = [each.shape or () for each in arguments.descriptors]
    distinct = [*{shape for shape in shapes if len(shape) > 1}, *(s for s in shapes if len(s) == 1)]
    rank = max(2, *map(len, shapes), 0)
    axes = sorted((size for shape in distinct for size in shape), reverse=True)[:rank]
    numbers: list[Any] = []
    for _, value in arguments.call + arguments.constructor:
        numbers += value if isinstance(value, list | tuple) else [value]
    counts = [abs(each) for each in numbers if isinstance(each, int) and each]
    floats = [abs(each) for each in numbers if isinstance(each, float) and 0 < abs(each) < math.inf]
    if not shapes:  # arange and its relatives
        counts += [math.ceil(max(each, 1 / max(each, 1e-30))) for each in floats]
    return math.prod(axes) * math.prod(counts) ** (2 if not shapes or arguments.constructor else 1)


def _outputs(arguments: CaseArguments, reference: Bound) -> list[tuple[int, torch.dtype]]:
    found: list[torch.Tensor] = []
    with tolerating("the sizes of the results"), torch.device("meta"):
        inputs = [
            torch.empty(each.shape or (), dtype=torch_dtype(each.dtype))
            for each in arguments.descriptors
        ]
        result = reference(inputs)
        found = list(result.parameters()) if is_module(reference.function) else flatten(result)
    return [(tensor.numel(), tensor.dtype) for tensor in found]


def _spell(size: int) -> str:
    return ByteSize(min(size, 10**300)).human_readable(separator=" ")
