"""How long an axis can be afforded. Work is counted and not timed, so that a search repeats."""

import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Dimension, Sizes, Variation, multiple
from trueport.errors import tolerating
from trueport.tensors.arguments import Arguments
from trueport.tensors.host import flatten
from trueport.torch_private import Intercept, Overload

LONGEST = 1 << 17

_PER_EVENT = 100  # a Python call or return costs as much as this many elements
_REFERENCE_RUNS = 4  # a comparison that is not plain repeats it, and watches each step
_LARGE = 1 << 17  # elements, which a length that drags others along soon reaches
_FIRST, _GROWTH, _LAST = 32, 4, 512  # the lengths at which work is counted


def with_limits(example: Example, facts: Facts, most_work: float) -> tuple[Dimension, ...]:
    """Each dimension with its `small` and its `longest`."""
    space = facts.space

    def drawn(sizes: Sizes) -> Arguments:
        return facts.at(example, space.settled(Variation(sizes)).sizes)

    def is_taken(sizes: Sizes) -> bool:
        arguments = drawn(sizes)
        return bool(example.ask(arguments)) and example.run_kernel(arguments) is not None

    small = Variation(space.example)
    for at, each in sorted(enumerate(space.dimensions), key=lambda pair: -pair[1].size):
        sizes = dict.fromkeys(multiple(size, each.step) for size in (2, 4, 8, 16, 32, 64, 128))
        options = (small.resized(at, size) for size in sizes if size < each.size)
        small = space.settled(next((one for one in options if is_taken(one.sizes)), small))

    def longest(at: int) -> int:
        length, works = multiple(_FIRST, small.sizes[at]), [_Work(0, 0)]
        while (length <= _LAST and works[-1].total < most_work / _GROWTH**2) or len(works) < 3:
            sizes = space.settled(small.resized(at, length)).sizes
            is_large = space.elements(sizes) > max(_LARGE, 4 * space.elements(space.example))
            if is_large or not example.ask(arguments := drawn(sizes)):
                return max(space.dimensions[at].size, length // _GROWTH)
            works.append(_work(example, arguments))
            length *= _GROWTH
        before, last = works[-2:]
        factor = most_work / max((last.total - before.total) * _GROWTH / (_GROWTH - 1), 1)
        # Events grow no faster than the length. Elements may, and the events would hide that.
        if last.elements > 1.5 * _GROWTH * before.elements:
            factor = min(factor, math.sqrt(most_work / last.elements))
        return min(LONGEST, max(space.dimensions[at].size, int(length // _GROWTH * factor)))

    return tuple(
        replace(each, small=small.sizes[at], longest=longest(at))
        for at, each in enumerate(space.dimensions)
    )


class _Work(NamedTuple):
    elements: int  # that operators make
    events: int  # of Python

    @property
    def total(self) -> int:
        return self.elements + _PER_EVENT * self.events


def _work(example: Example, arguments: Arguments) -> _Work:
    """Of one call of each side."""
    elements, events = sum(each.numel() for each in arguments.tensors), 0

    def run(operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal elements
        result = operator(*args, **kwargs)
        elements += 0 if operator.is_view else sum(each.numel() for each in flatten(result))
        return result

    def count(*event: object) -> None:
        nonlocal events
        events += 1

    with Intercept(run):
        example.ask(arguments)
    before = sys.getprofile()
    sys.setprofile(count)
    try:
        example.ask(arguments)
        events *= _REFERENCE_RUNS
        results = example.run_kernel(arguments, example.given.needs_gradient) or []
        ends = [each.float().sum() for each in results if each.grad_fn and not each.is_complex()]
        with tolerating("a backward pass that raises"):
            torch.autograd.backward(ends)
    finally:
        sys.setprofile(before)
    return _Work(elements, events)
