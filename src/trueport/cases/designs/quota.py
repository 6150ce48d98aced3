"""Sharing the cases out among sizes, as `shape_distributions` or `size_distributions` asks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from trueport.cases.designs.inputs import Input
from trueport.cases.designs.model import Design, Shapes


@dataclass(frozen=True)
class Band:
    """The size of a case's largest tensor: at least `least` and, where it can be, `below`."""

    least: int = 0
    below: int | None = None
    in_bytes: bool = False

    def elements(self, tensor: Input, dtype: str) -> tuple[int, int]:
        unit, most = tensor.itemsize(dtype) if self.in_bytes else 1, tensor.most_elements(dtype)
        below = most if self.below is None else min(most, (self.below - 1) // unit)
        return -(-self.least // unit), below

    def is_within_reach(self, tensor: Input, dtype: str) -> bool:
        least, most = self.elements(tensor, dtype)[0], tensor.most_elements(dtype)
        return tensor.shapes is not None and tensor.shapes.example(least, most) is not None


def assign_bands(
    design: Design, inputs: Sequence[Input], dtypes: Sequence[Sequence[str]], random: Random
) -> tuple[list[Band], str | None]:
    """A band for each case, whose `dtypes` are given, and a remark. Raises ValueError."""
    try:
        return _assign(design, inputs, dtypes, random, 1), None
    except ValueError as error:
        limits = [each.design.shapes.max_length for each in inputs if each.shapes]
        scale = sum(limits) / max(1, len(limits)) / Shapes().max_length
        if not design.shape_distributions or not 0 < scale < 1:
            raise
        remark = f"{error}, so the counts are scaled by max_length over its default, as in ATK"
        try:
            return _assign(design, inputs, dtypes, random, scale), remark
        except ValueError:
            raise error from None


def _assign(
    design: Design,
    inputs: Sequence[Input],
    dtypes: Sequence[Sequence[str]],
    random: Random,
    scale: float,
) -> list[Band]:
    in_bytes = bool(design.size_distributions)
    quota = sorted(design.size_distributions or design.shape_distributions, reverse=True)
    bands: dict[int, Band] = {}
    waiting = random.sample(range(len(dtypes)), len(dtypes))
    below = None
    for size, share in quota:  # a large case also counts towards the smaller sizes
        band = Band(math.ceil(size * scale), below, in_bytes)
        if not band.least:
            break
        wanted = math.ceil(share * len(dtypes) - 1e-9)
        reach = [{d for d in each.known if band.is_within_reach(each, d)} for each in inputs]
        for case in waiting:
            if len(bands) < wanted and any(map(set.__contains__, reach, dtypes[case])):
                bands[case] = band
        if len(bands) < wanted:
            key, unit = ("size", "bytes") if in_bytes else ("shape", "elements")
            able = f"only {len(bands) / len(dtypes):.0%}" if bands else "none"
            raise ValueError(
                f"{key}_distributions: {share:.0%} of the cases are to have a tensor of "
                f"{size:,.0f} {unit} or more, but the shapes and max_length let {able} have one"
            )
        waiting, below = [case for case in waiting if case not in bands], band.least
    rest = Band(0, below, in_bytes)
    return [bands.get(case, rest) for case in range(len(dtypes))]
