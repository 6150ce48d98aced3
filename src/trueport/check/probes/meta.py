"""On the meta device, results have the shapes, dtypes and strides that they have on the host."""

import re
from collections.abc import Iterator, Sequence

import torch

from trueport.check.messages import Done, Observation, Send
from trueport.check.problem import Problem
from trueport.check.reference.answer import Answer, MisfitError, Outputs, lacks_support
from trueport.errors import describe, tolerating
from trueport.tensors.host import HOST, flatten, signature
from trueport.tensors.layouts import DENSE, LAYOUTS
from trueport.tensors.placement import OnCopies, place_alone

_NEEDS_DATA = re.compile(r"\bmeta\b|\bfake\b|data.dependent", re.IGNORECASE)
_ORDERS = ("transposed", "channels-last")  # which results are expected to follow


def examine(problem: Problem, inputs: Sequence[torch.Tensor], send: Send) -> Done:
    """Raises RefusedError if the reference does not take the inputs."""
    answer = Answer(problem, inputs)
    reference, device = problem.reference, HOST
    if isinstance(problem.reference, OnCopies):  # whose copies are dense, in and out
        reference, device = problem.reference.function, problem.reference.device
    for when, tensors in _arrangements(answer, device):
        empty = [
            torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device="meta")
            for each in tensors
        ]
        wanted = None
        with tolerating("a layout that the reference refuses"):
            wanted = answer.pair(flatten(reference(tensors)), tensors)
        if wanted is None:
            continue
        try:
            with torch.device("meta"):
                results = problem.kernel(empty)
            difference = _difference(answer, answer.pair(flatten(results), empty), wanted)
        except MisfitError as error:
            difference = str(error)
        except Exception as error:
            if lacks_support(error) or _NEEDS_DATA.search(str(error)):
                message = f"skipped: the kernel is not implemented: {describe(error)}"
                send(Observation.of("unsupported", message, "kernel"))
                return Done(skipped=True)
            send(Observation.of("crash", f"{when}raised {describe(error)}"))
            break
        if difference:
            send(Observation.of("wrong-metadata", when + difference, "meta"))
            break
    return Done()


def _arrangements(answer: Answer, device: torch.device) -> Iterator[tuple[str, list[torch.Tensor]]]:
    if answer.reshaped:  # a tensor between guards cannot grow
        yield "", [each.to(device, copy=True) for each in answer.inputs]
        return
    yield "", [place_alone(each, device, DENSE, 0).tensor for each in answer.inputs]
    for layout in (each for each in LAYOUTS if each.name in _ORDERS):
        chosen = [layout if layout.changes(each.shape) else DENSE for each in answer.inputs]
        if layout in chosen:
            pairs = zip(answer.inputs, chosen, strict=True)
            tensors = [place_alone(each, device, order, 0).tensor for each, order in pairs]
            yield f"with every argument {layout.name}, ", tensors


def _difference(answer: Answer, outputs: Outputs, wanted: Outputs) -> str | None:
    for key, got in outputs.items():
        right = wanted[key]
        is_widened = answer.is_widened and right.dtype == torch.float32
        if got.shape != right.shape or (got.dtype != right.dtype and not is_widened):
            return f"{answer.label(key)} is {signature(got)}, not {signature(right)}"
        axes = zip(right.shape, got.stride(), right.stride(), strict=True)
        if right.numel() and any(size > 1 and one != other for size, one, other in axes):
            return (
                f"{answer.label(key)} ({signature(got)}) has the strides {list(got.stride())}, "
                f"not {list(right.stride())}"
            )
    return None
