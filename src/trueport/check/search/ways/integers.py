"""Integers: repeats, negatives, ignored values, empty segments, and more than a float holds."""

import re
from collections.abc import Iterator

import numpy as np
import torch

from trueport.check.search.legal.example import Example, agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.integers import Role, planted
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.host import is_inexact

_IGNORING = re.compile(r"ignore|pad|invalid|sentinel|blank", re.IGNORECASE)
_MAY_WRAP = re.compile(r"ind(ex|ices|s)?$|idx$|^argument|^tensor", re.IGNORECASE)
_UNSIGNED = re.compile(r"pos|len|count|ind|idx|ids|off|seed|size", re.IGNORECASE)
_EMPTY = "in the middle", "first", "last"


def options(example: Example, facts: Facts) -> Iterator[Change]:
    for name, slot, role in facts.free(example):
        if not isinstance(role, Role):
            continue
        if role.kind in ("indices", "permutation", "offsets", "counts", "lengths"):
            yield Change("redrawn", name, "other", f"`{name}` holds other values, as valid")
        if role.kind == "indices":
            yield from _of_indices(example, facts, name, slot, role)
        elif role.kind in ("offsets", "counts"):
            words = f"`{name}` has an empty segment {{}}"
            yield from (Change("empty", name, each, words) for each in _EMPTY)
            yield Change("share", name, "uneven", f"one segment of `{name}` holds nearly all")
            yield Change("share", name, "even", f"the segments of `{name}` are equal")
        elif role.kind == "lengths":
            yield from (Change("length", name, n, f"`{name}` holds a {{}}") for n in (1, 0))
            yield Change("share", name, "full", f"every element of `{name}` is the largest")
            yield Change("share", name, "short", f"no element of `{name}` is near the largest")
        elif role.kind == "data":
            yield from _of_data(example, name, slot)


def implied(facts: Facts, name: str) -> list[Change]:
    """What sizes bring about by themselves, if they leave a tensor's elements no room to differ."""
    return [*facts.space.options(("repeats", name)), *facts.space.options(("empty", name))][:1]


def apply(draft: Draft, change: Change) -> None:
    slot, random, value = draft.slot(change), draft.random(change), change.value
    tensor, role, bound = draft.tensors[slot], draft.facts.contents[slot], draft.bound(slot)
    assert isinstance(role, Role)
    require(tensor.numel())
    if change.kind == "redrawn":
        draft.put(slot, role.draw(draft.example.tensors[slot], tensor.shape, bound, random))
        return
    values = tensor.long().numpy().copy()
    flat = values.reshape(-1)
    some = np.union1d(np.flatnonzero(random.random(len(flat)) < 0.3), [len(flat) // 2])
    if role.sentinel is not None:
        some = some[flat[some] != role.sentinel]
    if role.kind in ("offsets", "counts"):
        values = role.from_lengths(_shared_out(role.to_lengths(tensor, bound), bound, str(value)))
    elif change.kind == "repeats":
        rows = values.reshape(-1, values.shape[-1] if role.has_distinct_rows else 1)
        require(len(rows) > 1)
        rows[1 : None if value == "all" else 2] = rows[0]
    elif change.kind == "ends":
        require(not (role.is_distinct or role.has_distinct_rows) or not {0, bound - 1} & {*flat})
        flat[0], flat[-1] = 0, bound - 1
    elif change.kind == "share":
        flat[:] = bound if value == "full" else np.ceil(flat / 4)
    elif change.kind == "length":
        flat[len(flat) // 2] = value
    elif change.kind == "wrapped":
        flat[some] -= bound
    elif change.kind == "large" and isinstance(value, int):
        flat[:] = value + flat % 128  # neighbours, of which a float holds only every other one
    elif change.kind == "signs":
        flat[some] = -flat[some] - 1
    elif isinstance(value, int):
        if change.kind.startswith("ignored by "):
            draft.give(change.kind.removeprefix("ignored by "), value)
        flat[some] = value
    if role.is_sorted and role.kind == "indices":
        values.sort()
    draft.put(slot, torch.from_numpy(np.asarray(values)).to(tensor.dtype))


def _of_indices(
    example: Example, facts: Facts, name: str, slot: int, role: Role
) -> Iterator[Change]:
    if slot not in facts.overwritten and example.tensors[slot].numel() > 1:
        if role.is_distinct:
            yield Change("repeats", name, "one", f"`{name}` repeats an index")
        yield Change("repeats", name, "all", f"`{name}` holds one index throughout")
    yield Change("ends", name, "both", f"`{name}` holds the first and the last index")
    if not example.tensors[slot].dtype.is_signed:
        return

    def answers(*values: int) -> list[bool]:
        return [planted(example, example.given, slot, each) is not None for each in values]

    holds = f"`{name}` holds {{}}"
    parameters = {
        each: value
        for each, value in example.values.items()
        if _IGNORING.search(each) and (value is None or type(value) is int)
    }
    for parameter, usual in parameters.items():
        if usual is not None:
            yield Change("ignored", name, usual, f"{holds}, which is `{parameter}`")
        for other in (each for each in (0, 1, -1) if parameter not in facts.pinned):
            if other != usual and (other >= 0 or (usual or 0) < 0):
                words = f"`{parameter}` is {{}} and `{name}` holds that"
                yield Change(f"ignored by {parameter}", name, other, words)
    last, wrapped = (planted(example, example.given, slot, each) for each in (role.bound - 1, -1))
    if role.has_filler:
        return
    if role.sentinel is not None:
        yield Change("ignored", name, role.sentinel, f"{holds} in other places")
    elif last and wrapped and agree(last, wrapped):
        # In a table of pages or of experts, that Python counts from the end is an accident.
        if _MAY_WRAP.search(name):
            yield Change("wrapped", name, "some", f"`{name}` holds negative indices")
    elif answers(-100, -101) == [True, False]:
        yield Change("ignored", name, -100, holds)
    elif wrapped:
        is_meant = answers(-2, role.bound) != [True, True]
        doubt = "" if is_meant else "the reference passes over any index that is out of range"
        yield Change("ignored", name, -1, holds, doubt)


def _of_data(example: Example, name: str, slot: int) -> Iterator[Change]:
    tensor = example.tensors[slot]
    limits, is_count = torch.iinfo(tensor.dtype), bool(_UNSIGNED.search(name))
    if tensor.dtype.is_signed and not is_count and tensor.numel() and tensor.min() >= 0:
        yield Change("signs", name, "both", f"`{name}` holds negative values")
    holds = f"`{name}` holds {{}}"
    yield Change("zero", name, 0, holds)
    if tensor.itemsize < 4:
        # Packed or symmetric codes may leave part of the range unused.
        is_full = tensor.numel() and int(tensor.max()) > limits.max // 2
        doubt = "" if is_full else f"the example's `{name}` is far from the ends of its dtype"
        yield from (Change("edge", name, each, holds, doubt) for each in (limits.max, limits.min))
        return
    # An angle that is computed from such a position has no claim to its last digits.
    is_exact = not all(map(is_inexact, example.baseline.outputs.values()))
    for power in (8, 11, 15, 24, 31, 53)[: None if is_exact else 3 if is_count else 4]:
        if 2**power < limits.max // 4 and tensor.numel() and 2**power > tensor.max():
            yield Change("large", name, 2**power + 1, f"`{name}` holds values from {{}} on")


def _shared_out(lengths: np.ndarray, total: int, how: str) -> np.ndarray:
    count = len(lengths)
    require(count > 1 and (total >= count or how in _EMPTY))
    if how in _EMPTY:
        at = {"first": 0, "last": count - 1}.get(how, (count - 1) // 2)
        require(how != _EMPTY[0] or count > 2)
        lengths[(at + 1) % count] += lengths[at]
        lengths[at] = 0
        return lengths
    lengths = np.full(count, total // count if how == "even" else 1)
    lengths[count // 2] += total - lengths.sum()
    return lengths
