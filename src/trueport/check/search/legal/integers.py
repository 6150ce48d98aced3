"""What an integer tensor is for: indices, a permutation, offsets, counts, lengths or plain data."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
import torch

from trueport.check.reference.oracle import Oracle
from trueport.check.search.legal.example import Example, Place, agree
from trueport.tensors.arguments import Arguments

Kind = Literal["indices", "permutation", "offsets", "counts", "lengths", "data", "unknown"]

_OFFSETS = re.compile(r"off|ptr|cu_|cum|start|loc|bound", re.IGNORECASE)
_LENGTHS = re.compile(r"len|size|count|num|valid", re.IGNORECASE)
_INDICES = re.compile(r"ind|idx|ids?$|target|label|table|pos|slot|perm", re.IGNORECASE)
_CHOICES = re.compile(r"top_?k|expert", re.IGNORECASE)


@dataclass(frozen=True)
class Role:
    kind: Kind
    bound: int = 0  # indices stay below it, lengths reach it, and offsets and counts add up to it
    covers: tuple[Place, ...] = ()  # the axes that are as long as `bound`, where that is certain
    ends: tuple[bool, bool] = (True, True)  # whether offsets hold the 0, and the total
    is_sorted: bool = False
    is_distinct: bool = False  # for segments: none is empty
    has_distinct_rows: bool = False
    has_filler: bool = False  # such values only stand where some lengths say that nothing is read
    sentinel: int | None = None  # a value outside the bound that the example has, such as -100

    @staticmethod
    def is_named(name: str) -> bool:
        """Then zeros and ones are indices or lengths, and no mask."""
        return bool(_INDICES.search(name)) and "mask" not in name

    def is_crowded(self, shape: Sequence[int], bound: int) -> bool:
        """Whether there is no room for indices to differ, or for each segment to hold something."""
        count = self._segments(shape) if self.kind in ("offsets", "counts") else math.prod(shape)
        return self.is_distinct and self.kind != "lengths" and count > bound

    def draw(
        self, like: torch.Tensor, shape: Sequence[int], bound: int, random: np.random.Generator
    ) -> torch.Tensor:
        if not math.prod(shape):
            return like.new_empty(tuple(shape))
        drawn = np.asarray(self._draw(like, tuple(shape), bound, random))
        if self.is_sorted:
            drawn = np.sort(drawn)
        if self.sentinel is not None:  # at the end of a row, where padding is
            count = round(float((like == self.sentinel).double().mean()) * drawn.shape[-1] / 2)
            drawn[..., drawn.shape[-1] - count :] = self.sentinel
        return torch.from_numpy(drawn).to(like.dtype)

    def from_lengths(self, lengths: np.ndarray) -> np.ndarray:
        """Offsets or counts for segments of these lengths."""
        if self.kind == "counts":
            return lengths
        offsets = np.concatenate([[0], lengths.cumsum()])
        return offsets[not self.ends[0] : len(offsets) - (not self.ends[1])]

    def to_lengths(self, tensor: torch.Tensor, bound: int) -> np.ndarray:
        values = tensor.long().numpy().copy()
        if self.kind == "counts":
            return values
        return np.diff([*[0] * (not self.ends[0]), *values, *[bound] * (not self.ends[1])])

    def _segments(self, shape: Sequence[int]) -> int:
        return shape[0] - (self.kind == "offsets" and all(self.ends))

    def _draw(
        self, like: torch.Tensor, shape: tuple[int, ...], bound: int, random: np.random.Generator
    ) -> np.ndarray:
        count = math.prod(shape)
        if self.kind in ("offsets", "counts"):
            if not (segments := self._segments(shape)):
                return np.zeros(shape, np.int64)
            # Two tensors of offsets get the same shares, so that shorter segments stay shorter.
            least = int(segments <= bound)
            cuts = (np.sort(random.random(segments - 1)) * (bound - least * segments + 1)).astype(
                int
            )
            return self.from_lengths(np.diff([0, *cuts, bound - least * segments]) + least)
        if self.kind == "lengths":
            lengths = np.ceil(random.random(shape) * bound).astype(np.int64).reshape(-1)
            lengths[random.integers(count)] = bound
            return lengths.reshape(shape)
        if self.kind in ("data", "unknown"):
            if self.kind == "unknown" or not like.numel():
                return np.asarray(random.choice(like.reshape(-1).tolist() or [0], shape))
            low, high = map(int, like.long().aminmax())
            return random.integers(low, high, shape, endpoint=True)
        if self.is_distinct and count <= bound:
            return random.choice(bound, shape, replace=False)
        if self.has_distinct_rows and shape[-1] <= bound:
            rows = [
                random.choice(bound, shape[-1], replace=False) for _ in range(count // shape[-1])
            ]
            return np.reshape(rows, shape)
        return random.integers(max(bound, 1), size=shape)


def role_of(example: Example, slot: int) -> Role:
    tensor, name = example.tensors[slot], example.operands[slot].name
    if tensor.itemsize < 4 and not _INDICES.search(name):
        return Role("data")
    if not tensor.numel():
        return Role("unknown")
    values = tensor.long()
    if role := _partition(example, slot, values, name):
        return role
    role = _bounded(example, slot, values, name)
    is_sorted = values.dim() == 1 and len(values) > 3 and bool((values.diff() >= 0).all())
    if role.kind != "indices":
        return replace(role, is_sorted=is_sorted and role.kind != "lengths")
    inside = values[(values >= 0) & (values < role.bound)]
    outside = values[(values < 0) | (values >= role.bound)].unique()
    rows = torch.atleast_2d(values).flatten(0, -2)
    has_distinct_rows = values.dim() > 0 and bool((rows.sort().values.diff() > 0).all())
    if has_distinct_rows and rows.shape[1] == role.bound > 2 and len(inside) == values.numel():
        own = (slot, values.dim() - 1)
        return Role("permutation", role.bound, (own,), has_distinct_rows=True)
    chance = math.prod(1 - at / role.bound for at in range(rows.shape[1])) ** len(rows)
    is_distinct = len(inside.unique()) == len(inside) > 1
    sentinel = int(outside[0]) if len(outside) == 1 and values.dim() else None
    # The reference knows no such value if it refuses it first, or counts it from the end.
    first, last = (
        planted(example, example.given, slot, n) for n in (sentinel or 0, role.bound - 1)
    )
    has_filler = sentinel is not None and (not first or bool(last and agree(first, last)))
    return replace(
        role,
        has_filler=has_filler and len(rows) > 1,
        # Rising indices with no repeat are an `arange`, and not a promise.
        is_sorted=is_sorted and not is_distinct,
        is_distinct=is_distinct,
        has_distinct_rows=values.dim() > 1
        and has_distinct_rows
        and (chance < 0.05 or bool(_CHOICES.search(name))),
        sentinel=None if has_filler else sentinel,
    )


def planted(example: Example, arguments: Arguments, slot: int, value: int) -> Oracle | None:
    """The reference's answer when the tensor's first element is `value`."""
    tensor = arguments.tensors[slot].clone()
    if not tensor.numel() or value > torch.iinfo(tensor.dtype).max:
        return None
    tensor.view(-1)[0] = value
    return example.ask(example.with_tensors({slot: tensor}, arguments))


def is_beyond(example: Example, arguments: Arguments, slot: int, value: int) -> bool:
    """Whether the reference refuses the value, or can no longer tell it from the next."""
    answers = [planted(example, arguments, slot, value + more) for more in (0, 1)]
    return not answers[0] or not answers[1] or agree(answers[0], answers[1])


def _partition(example: Example, slot: int, values: torch.Tensor, name: str) -> Role | None:
    """Offsets or counts, which share out an axis of other tensors."""
    if values.dim() != 1 or len(values) < 2 or values.min() < 0:
        return None

    def axes(fits: "range | list[int]") -> tuple[Place, ...]:
        found = [
            place
            for place, size in example.lengths.items()
            if size in fits and isinstance(place[0], int) and place[0] != slot
        ]
        # Where other axes are as long by chance, the tokens' is the outermost.
        return tuple(each for each in found if each[1] == min(axis for _, axis in found))

    first, last, total = int(values[0]), int(values[-1]), int(values.sum())
    is_named, rises = bool(_OFFSETS.search(name)), bool((values.diff() >= 0).all())
    role = None
    if rises and (covers := axes([last])) and (is_named or not _names_another_role(name, first)):
        role = Role("offsets", last, covers, (first == 0, True))
    elif (covers := axes([total])) and total > values.max() and not _INDICES.search(name):
        role = Role("counts", total, covers)
    elif rises and is_named and first == 0:
        longer = [size for size in example.lengths.values() if size > last]
        flat = [len(each) for each in example.tensors if each.dim() == 1 and len(each) > last]
        if covers := axes(
            flat[:1]
            or [
                each.shape[0] for each in example.tensors if each.dim() and each.shape[0] in longer
            ][:1]
        ):
            role = Role("offsets", example.lengths[covers[0]], covers, (True, False))
    if not role:
        return None
    return replace(role, is_distinct=bool(role.to_lengths(values, role.bound).all()))


def _names_another_role(name: str, first: int) -> bool:
    """Lengths may rise to the longest by chance, but they do not start at 0."""
    return first > 0 or bool(_INDICES.search(name))


def _bounded(example: Example, slot: int, values: torch.Tensor, name: str) -> Role:
    """Raise one value until the reference refuses it, or stops telling it from larger ones."""
    sizes = [*example.lengths.values(), *(size for each in example.tensors for size in each.shape)]
    products = {first * second for first, second in combinations(sizes, 2)}
    whole = {each.numel() for each in example.tensors}
    top = int(values.max())
    limits = sorted(each for each in {*sizes, *products, *whole} if top <= each < 1 << 20)

    def beyond(value: int) -> bool:
        return is_beyond(example, example.given, slot, value)

    if not beyond(2 * max(limits, default=top) + 1):
        # The reference may take any index, as `positions` for a table that it computes.
        return Role("data")
    # From here on each value is like the next, so the one before is the last that counts.
    edge = next((each for each in limits if beyond(each)), None)
    if edge is None:
        return Role("unknown")
    at, before = (planted(example, example.given, slot, edge - less) for less in (0, 1))
    if not before or (at and agree(at, before)):
        return Role("unknown")
    if not at:
        return Role("indices", edge)
    refuses_more = planted(example, example.given, slot, edge + 1) is None
    if refuses_more or top == edge or (_LENGTHS.search(name) and not _INDICES.search(name)):
        return Role("lengths", edge, is_distinct=bool(values.all()))
    return Role("indices" if values.min() <= 0 or _INDICES.search(name) else "lengths", edge)
