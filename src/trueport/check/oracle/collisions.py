"""Scatters whose indices repeat. PyTorch documents that any one of the writes may win."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trueport.tensors.host import differing, patched, snapshot

# From the arguments, and a tensor like `self` that numbers its elements: where each value goes.
Route = Callable[[Mapping[str, Any], torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def _scatter(given: Mapping[str, Any], places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    index = given["index"]
    return places.gather(given["dim"], index), given["src"][tuple(map(slice, index.shape))]


_ROUTES: dict[str, Route] = {
    "scatter": _scatter,
    "index_put": lambda given, places: (
        torch.ops.aten.index(places, given["indices"]),
        given["values"],
    ),
    "index_copy": lambda given, places: (
        places.index_select(given["dim"], given["index"]),
        given["source"],
    ),
    "put": lambda given, places: (places.take(given["index"]).view(-1), given["source"].flatten()),
}


@dataclass(frozen=True)
class Collisions:
    result: torch.Tensor
    places: torch.Tensor  # in the flat result, one for each of `values`
    values: torch.Tensor

    @classmethod
    def of(cls, name: str, given: Mapping[str, Any], result: Any) -> "Collisions | None":
        route = _ROUTES.get(name.removesuffix("_"))
        if route is None or given.get("accumulate") or given.get("reduce") or "value" in given:
            return None
        places, values = route(given, torch.arange(result.numel()).view(result.shape))
        places, values = (snapshot(x).view(-1) for x in torch.broadcast_tensors(places, values))
        if len(places.unique()) == len(places):
            return None
        return cls(snapshot(result), places, values.to(result.dtype))

    def settle(self, actual: torch.Tensor) -> torch.Tensor:
        """`actual`, with the reference's winner wherever another contender won."""
        won = ~differing(actual.view(-1)[self.places], self.values)
        fair = torch.zeros(actual.numel(), dtype=torch.bool).index_fill_(0, self.places[won], True)
        return patched(actual, fair.view(actual.shape), self.result)
