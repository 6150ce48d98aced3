"""Problems that an answer could pass by computing little or nothing."""

import pickle
from collections.abc import Iterable
from contextlib import suppress

import torch

from trueport.check.reference.answer import RefusedError
from trueport.check.sources.generated.bench import Bench, Question
from trueport.check.sources.generated.formats.base import Sizes
from trueport.errors import tolerating
from trueport.tensors.arguments import leaves_of
from trueport.tensors.host import dense, same_bytes, signature

_MOST_INPUTS = 8


def weakness_of(bench: Bench, sizes: Sizes, nearer: Iterable[Sizes]) -> str | None:
    """`nearer` are sizes closer to the problem's own, where an average is steadier."""
    with suppress(RefusedError), tolerating("the search for a problem's weakness"):
        for each in sizes, *nearer:
            if found := _constancy(bench, each):
                return found
        return _ignored_input(bench, sizes)
    return None


def _constancy(bench: Bench, sizes: Sizes) -> str | None:
    first, second = (bench.case(Question(sizes, seed=seed)) for seed in (0, 1))
    inputs, zeros = pickle.loads(first.inputs), [*map(torch.zeros_like, first.expected)]
    if bench.exercise.accepts(sizes, inputs, first.expected, zeros):
        return "its own check accepts a result of all zeros"
    if bench.exercise.accepts(sizes, inputs, first.expected, second.expected):
        return "its output is nearly constant: its own check accepts the result for other inputs"
    return None


def _ignored_input(bench: Bench, sizes: Sizes) -> str | None:
    first, second = (bench.case(Question(sizes, seed=seed)) for seed in (0, 1))
    old, new = (
        [dense(each) for each in leaves_of(pickle.loads(case.inputs)) if torch.is_tensor(each)]
        for case in (first, second)
    )
    if bench.exercise.allows_overwriting:  # an input may be the buffer for its result
        return None
    for at, (one, other) in enumerate(zip(old[:_MOST_INPUTS], new, strict=False)):
        if one.shape == other.shape and not same_bytes(one, other):
            results = first.results_for([*old[:at], other, *old[at + 1 :]])
            if all(map(same_bytes, results, first.expected)):
                return f"its output does not depend on input {at} ({signature(one)})"
    return None
