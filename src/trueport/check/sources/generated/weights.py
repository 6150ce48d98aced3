"""Other weights for both sides, which may name theirs differently.

A harness matches weights by seeding alone. So here a weight is known by the digest of its values,
and its new values follow from that digest, in each process alike.
"""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import nn

from trueport.check.sources.generated.requests import Weights
from trueport.tensors.arguments import is_plain
from trueport.tensors.host import dense, generator

_UNIFORM = "all "  # begins the digest of a weight whose elements are equal, such as a norm's


def weights_in(module: Any) -> Weights:
    digests = [(digest(each), isinstance(each, nn.Parameter)) for each in _tensors(module)]
    return Weights(
        frozenset(name for name, is_parameter in digests if is_parameter),
        frozenset(name for name, is_parameter in digests if not is_parameter),
    )


def to_redraw(reference: Weights, answer: Weights) -> frozenset[str]:
    """The reference's parameters, but for those that the answer may hold in another form."""
    shared = reference.parameters & answer.parameters
    shared |= {each for each in reference.parameters & answer.others if _UNIFORM not in each}
    derived = (answer.parameters | answer.others) - reference.parameters - reference.others
    lacking = reference.parameters - answer.parameters - answer.others
    # A single number may be held as a Python float.
    ignored = {each for each in lacking if not each.endswith(" of 1")}
    return shared if derived else shared | ignored


def has_uniform(digests: Collection[str]) -> bool:
    """Such a weight hides which of its elements was read."""
    return any(_UNIFORM in each for each in digests)


@torch.no_grad()
def redraw(module: Any, digests: Collection[str]) -> None:
    """In place, as `load_state_dict` does."""
    named = [(digest(each), each) for each in _tensors(module)] if digests else []
    changes = [
        (each, _other_values(each, name))
        for name, each in named
        # Running statistics look like a norm's weights.
        if name in digests and (isinstance(each, nn.Parameter) or _UNIFORM not in name)
    ]
    for weight, values in changes:  # only now, since two may share their memory
        weight.copy_(values)


def digest(tensor: torch.Tensor) -> str:
    flat = dense(tensor).reshape(-1)
    mark = hashlib.sha1(flat.view(torch.uint8).numpy().data, usedforsecurity=False).hexdigest()
    is_uniform = bool((flat == flat[0]).all())
    return f"{_UNIFORM * is_uniform}{mark[:16]} of {len(flat)}"


def _other_values(weight: torch.Tensor, name: str) -> torch.Tensor:
    """Signs stay, since a weight may be a divisor."""
    random = generator(*name.encode())
    noise = torch.from_numpy(random.random(weight.numel(), "float32")).view(weight.shape)
    noise = noise.to(weight.device)
    return weight.float() * (noise + 0.5) if weight.any() else noise - 0.5


def _tensors(module: Any) -> Iterator[torch.Tensor]:
    for part in module.modules() if isinstance(module, nn.Module) else ():
        for each in (*part.parameters(False), *part.buffers(False), *vars(part).values()):
            is_tensor = isinstance(each, torch.Tensor) and is_plain(each)
            if is_tensor and each.is_floating_point() and each.numel():
                yield each
