"""Optional tensors: left out where the example passes one, and passed where it does not."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch

from trueport.check.search.legal.example import Example, agree, is_finite
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft
from trueport.tensors.arguments import Arguments, Slot
from trueport.tensors.host import generator

Axes = tuple[int, ...]  # a slot and an axis of it in turn, for each axis of a new tensor

_NO_TENSOR = re.compile(r"^(dim|axis|eps|dtype|device|generator|out|k|n|size)$|_size$|_dim$")
_ADDED = re.compile(r"bias|resid|add|state|skip|other|extra|shift|beta")
_MASK = re.compile(r"mask|valid|keep")
_INTEGERS = re.compile(r"len|ind|idx|ids|pos|off|table|cu_")
_MOST_GUESSES = 24


def options(example: Example, facts: Facts) -> Iterator[Change]:
    for name, parameter in example.parameters.items():
        if name in facts.pinned or name not in example.values:
            continue
        usual, annotation = example.values[name], parameter.annotation
        is_optional = parameter.default is None or re.search("Optional|None", annotation)
        if isinstance(usual, Slot) and is_optional:
            if is_finite(example.ask(example.with_values(example.given, {name: None}))):
                yield Change("left out", name, None, f"`{name}` is None")
        elif usual is None and ("Tensor" in annotation or not annotation):
            yield from _guess(example, facts, name, annotation)


def apply(draft: Draft, change: Change) -> None:
    tensor = None
    if isinstance(change.value, tuple):
        tensor = _drawn(draft.arguments, change.target, change.value, draft.random(change))
    draft.give(change.target, tensor)


def _guess(example: Example, facts: Facts, name: str, annotation: str) -> Iterator[Change]:
    """The reference may broadcast a shape that is not meant, so the kernel's choice goes first."""
    is_scalar = re.search("scale$|cap|window|temp", name) and not annotation
    if _NO_TENSOR.search(name) or _INTEGERS.search(name) or is_scalar:
        return
    given = _with_unequal_sizes(example, facts)
    if (usual := example.ask(given)) is None:
        return
    taken: list[Axes] = []
    for axes in _shapes(example, given, [each.shape for each in usual.outputs.values()], name):
        arguments = example.with_another(given, name, _drawn(given, name, axes, generator(0)))
        answer = example.ask(arguments)
        if answer and is_finite(answer) and not agree(answer, usual):
            agrees = example.kernel_agrees(arguments)
            taken = [axes] if agrees else taken + [axes] * (agrees is not None)
            if agrees:
                break
    yield from (Change("passed", name, each, f"`{name}` is passed") for each in taken[:1])


def _with_unequal_sizes(example: Example, facts: Facts) -> Arguments:
    """So that a shape which fits here fits at every size."""
    space, sizes = facts.space, list(facts.space.example)
    for at, size in enumerate(sizes):
        if size in sizes[:at] or size == 1:
            others = (each for each in (size + 1, 2 * size, 4 * size) if each not in sizes)
            for other in others:
                tried = facts.at(example, (*sizes[:at], other, *sizes[at + 1 :]))
                if example.kernel_agrees(tried) is not None and space.dimensions[at].step <= size:
                    sizes[at] = other
                    break
    return facts.at(example, tuple(sizes))


def _shapes(
    example: Example, given: Arguments, results: list[torch.Size], name: str
) -> Iterator[Axes]:
    """The likeliest first."""
    places = {
        size: (slot, axis)
        for slot, tensor in reversed(list(enumerate(given.tensors)))
        for axis, size in enumerate(tensor.shape)
    }
    inputs = [each.shape for each in given.tensors[: len(example.tensors)]]
    wholes = [tuple(each) for each in (*results, *inputs) if each]
    vectors = [(each[axis],) for each in wholes for axis in (-1, min(1, len(each) - 1), 0)]
    # Scores have the queries' shape with the keys' length last, and a state has no length.
    pairs = [(*each[:-1], size) for each in wholes[:1] for size in places]
    pairs += [each[-2:] for each in pairs] + [(each[0], size) for each in wholes for size in places]
    pairs += [(*each[:axis], *each[axis + 1 :]) for each in wholes for axis in range(len(each))]
    is_vector = re.search("weight|bias|gamma|beta|scale", name)
    order = chain(vectors, wholes, pairs) if is_vector else chain(wholes, pairs, vectors)
    fitting = [each for each in dict.fromkeys(order) if each and set(each) <= places.keys()]
    for shape in fitting[:_MOST_GUESSES]:
        yield sum((places[size] for size in shape), ())


def _drawn(given: Arguments, name: str, axes: Axes, random: np.random.Generator) -> torch.Tensor:
    shape = [
        given.tensors[slot].shape[axis] for slot, axis in zip(axes[::2], axes[1::2], strict=True)
    ]
    if _MASK.search(name):
        mask = torch.from_numpy(random.random(shape) < 0.7)
        mask[..., :1], mask[..., 1:2] = True, False  # whichever value hides, a row keeps something
        return mask
    floats = [
        each.dtype for each in given.tensors if each.is_floating_point() and each.itemsize > 1
    ]
    drawn = random.normal(size=shape) if _ADDED.search(name) else random.uniform(0.3, 1, shape)
    return torch.from_numpy(drawn).to([*floats, torch.float32][0])
