"""A small stand-in for a large example, since learning from it takes hundreds of calls."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import torch

from trueport.check.search.legal.example import Example, Place, with_integers
from trueport.check.search.legal.floats import Domain
from trueport.tensors.arguments import Arguments
from trueport.tensors.host import is_inexact, widen

Cut = Mapping[int, int]  # from each length to a shorter one

_SMALL = 1 << 15  # elements in all
_LEAST = 32  # the length that is left of a long axis: more than a few blocks are cheap to add


def find_cut(example: Example, pinned: Collection[Place]) -> Cut:
    """Lengths are halved, together or alone, for as long as the kernel does as well as before."""
    free = {*example.lengths.values()} - {example.lengths.get(each) for each in pinned}
    free -= _described(example)
    cut = {length: length for length in sorted(free, reverse=True)}

    def halved(lengths: Collection[int], times: int) -> dict[int, int] | None:
        shorter = cut | {each: cut[each] >> times for each in lengths}
        others = {*example.lengths.values()} - cut.keys()
        # Lengths that differ must go on differing, or they would seem to be tied.
        is_apart = len({*shorter.values(), *others}) == len(cut) + len(others)
        is_fit = all(shorter[each] >= _LEAST for each in lengths) and is_apart
        verdict = example.kernel_agrees(_cut(example, shorter)) if lengths and is_fit else None
        is_alike = verdict is False and example.kernel_agrees(example.given) is False
        return shorter if verdict or is_alike else None

    while _elements(example, cut) > _SMALL:
        long = [each for each in cut if cut[each] >= 2 * _LEAST]
        groups = [long, *([each] for each in sorted(long, key=cut.__getitem__, reverse=True))]
        options = (halved(each, times) for times in (6, 4, 2, 1) for each in groups)
        if not (shorter := next(filter(None, options), None)):
            break
        cut = shorter
    return {old: new for old, new in cut.items() if old != new}


def cut_down(example: Example, cut: Cut) -> Example:
    if not cut:
        return example
    usual = example.problem
    problem = replace(usual.with_arguments(_cut(example, cut)), with_arguments=usual.with_arguments)
    return Example(problem, example.backend, example.may_call)


def _described(example: Example) -> set[int]:
    """The lengths that some integers may describe, as indices, offsets or counts."""
    lengths = {*example.lengths.values()}
    found: set[int] = set()
    for tensor in example.tensors:
        if not is_inexact(tensor) and tensor.itemsize >= 4 and tensor.numel():
            top, is_rising = int(tensor.max()), bool((tensor.flatten().diff() >= 0).all())
            found |= {each for each in lengths if top <= each <= 4 * top} | {int(tensor.sum())}
            found |= {*tensor.shape} if is_rising or int(tensor.sum()) in lengths else set()
    shared = (example.tensors[slot].shape for slot in example.sharing.slots)
    return found.union(*shared)


def _shape(example: Example, slot: int, cut: Cut) -> list[int]:
    is_kept = example.operands[slot].is_weight
    return [each if is_kept else cut.get(each, each) for each in example.tensors[slot].shape]


def _elements(example: Example, cut: Cut) -> int:
    slots = (at for at, each in enumerate(example.operands) if not each.is_weight)
    return sum(torch.Size(_shape(example, slot, cut)).numel() for slot in slots)


def _cut(example: Example, cut: Cut) -> Arguments:
    def corner(slot: int, whole: torch.Tensor) -> torch.Tensor:
        part = whole[tuple(map(slice, _shape(example, slot, cut)))].contiguous()
        if not whole.is_floating_point() or part.shape[-1:] == whole.shape[-1:] or whole.dim() < 2:
            return part
        rows = whole[tuple(slice(_LEAST) for _ in whole.shape[:-1])]  # which may each sum to one
        return Domain.of(rows).conformed(widen(part)).to(whole.dtype)

    tensors = [corner(slot, each) for slot, each in enumerate(example.tensors)]
    geometries = example.given.geometries if example.sharing.slots else ()
    arguments = replace(example.given, tensors=tensors, geometries=geometries, redraw=None)
    lengths = {place: cut.get(each, each) for place, each in example.lengths.items()}
    return with_integers(example, arguments, lengths)
