"""A safe way to run a reference that cannot be trusted, such as the kernel under test itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from trueport.check.call import POISONS
from trueport.check.placement import DENSE, Placed
from trueport.check.plan import Function
from trueport.check.tensors import flatten, position_among, same_bytes, snapshot
from trueport.torch_private import outside_modes

HOST = torch.device("cpu")


@dataclass(frozen=True)
class OnCopies:
    """Run on a device, and between guards, so that an overrun does no harm before it is found."""

    function: Function
    device: torch.device

    def __call__(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with outside_modes():  # or placing would pass for the operator's own work
            copies = [Placed(each, self.device, DENSE, POISONS[0], True).tensor for each in tensors]
        results = flatten(self.function(copies))
        with outside_modes():
            for tensor, now in zip(tensors, map(snapshot, copies), strict=True):
                if not same_bytes(tensor, now):
                    tensor.resize_(now.shape).copy_(now)
        places = [position_among(result, copies) for result in results]
        return [
            snapshot(result) if place is None else tensors[place]
            for result, place in zip(results, places, strict=True)
        ]
