"""Making a case smaller and plainer, step by step, for as long as it still fails."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trueport.cases.writer import Written

_PATIENCE = 120  # seconds for one case
# Faults in tails need a size just past a block, so those are tried beside the powers of two.
_SIZES = sorted({1, 2, 3, *(2**power + more for power in range(2, 21) for more in (0, 1))})


def reduce(case: Written, still_fails: Callable[[Written], bool]) -> Written:
    end, tried = time.monotonic() + _PATIENCE, {repr(case)}

    def is_better(candidate: Written) -> bool:
        is_new = repr(candidate) not in tried
        tried.add(repr(candidate))
        return is_new and time.monotonic() < end and still_fails(candidate)

    while smaller := next(filter(is_better, _candidates(case)), None):
        case = smaller
    return case


def _candidates(case: Written) -> Iterator[Written]:
    """The boldest first."""
    tensors = _tensors(case)
    for size in sorted(
        {size for each in tensors for size in each["shape"] if size > 1}, reverse=True
    ):
        places = {
            (position, axis)
            for position, each in enumerate(tensors)
            for axis, length in enumerate(each["shape"])
            if length == size
        }
        # Axes may be equal by chance, so those in one place, and each alone, are tried too.
        parts = [{each for each in places if each[1] == axis} for _, axis in sorted(places)]
        parts += [{place} for place in sorted(places)]
        for smaller in (each for each in (*_SIZES, size // 2) if each < size):
            for numbers_too in (False, True):
                yield _resized(case, size, smaller, places, numbers_too)
            if smaller < 4:
                yield from (_resized(case, size, smaller, part, False) for part in parts)
    for position, tensor in enumerate(tensors):
        if "strides" in tensor.get("trueport", {}):
            yield from _plainer(case, position)
    for rank in sorted({len(each["shape"]) for each in tensors if each["shape"][:1] == [1]}):
        yield _without_first_axis(case, rank)


def _resized(
    case: Written, size: int, smaller: int, places: set[tuple[int, int]], numbers_too: bool
) -> Written:
    """`places` are tensors and axes. Numbers that equal the size, and indices, may follow."""
    case = copy.deepcopy(case)
    for position, each in enumerate(_tensors(case)):
        old, extras, values = each["shape"], each.get("trueport", {}), each["range_values"]
        each["shape"] = [smaller if (position, axis) in places else n for axis, n in enumerate(old)]
        if "values" in extras:
            kept = np.array(extras["values"], object).reshape(old)[tuple(map(slice, each["shape"]))]
            extras["values"] = list(np.ravel(np.array(kept, object)))
        if numbers_too and each["dtype"] in ("int32", "int64") and _is_below(values, size):
            each["range_values"] = [min(end, smaller - 1) for end in values]
            if "values" in extras:
                extras["values"] = [min(index, smaller - 1) for index in extras["values"]]
    for each in _descriptors(case) if numbers_too else ():
        if "shape" not in each and each["range_values"] == [size] and "int" in each["dtype"]:
            each["range_values"] = [smaller]
    return case


def _is_below(values: Any, size: int) -> bool:
    return isinstance(values, list) and all(
        isinstance(each, int) and each < size for each in values
    )


def _plainer(case: Written, position: int) -> Iterator[Written]:
    """Dense; then with no sharing, no offset, and the least strides in the same order."""
    tensor = _tensors(case)[position]
    shape, extras = tensor["shape"], tensor["trueport"]
    dense = {key: value for key, value in extras.items() if key == "values"}
    options = [
        dense,
        *({k: v for k, v in extras.items() if k != key} for key in ("storage", "offset")),
    ]
    order = sorted(range(len(shape)), key=lambda axis: extras["strides"][axis])
    for step, padding in ((1, 0), (1, 1), (2, 0)):
        sizes = [shape[axis] + padding * (at == 0) for at, axis in enumerate(order)]
        strides = [
            step * math.prod(sizes[: order.index(axis)]) if stride else 0
            for axis, stride in enumerate(extras["strides"])
        ]
        if sum(strides) < sum(extras["strides"]):
            options.append(extras | {"strides": strides})
    for option in (each for each in options if each != extras):
        changed = copy.deepcopy(case)
        _tensors(changed)[position]["trueport"] = option
        yield changed


def _without_first_axis(case: Written, rank: int) -> Written:
    case = copy.deepcopy(case)
    for each in _tensors(case):
        if len(each["shape"]) == rank and each["shape"][0] == 1:
            del each["shape"][0]
            del each.get("trueport", {}).get("strides", [])[:1]
    return case


def _descriptors(case: Written) -> list[Written]:
    arguments = [case.get("tensor_input") or [], *case["inputs"], *case.get("method_inputs", [])]
    return [member for each in arguments for member in (each if isinstance(each, list) else [each])]


def _tensors(case: Written) -> list[Written]:
    return [each for each in _descriptors(case) if each.get("shape") is not None]
