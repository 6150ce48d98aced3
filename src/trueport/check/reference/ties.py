"""Results among which an operator may choose: equal elements, colliding writes, and signs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trueport.tensors.host import differing, patched, snapshot, widen


@dataclass(frozen=True)
class Selection:
    """Indices into an axis of `source`, and the values that they pick."""

    source: torch.Tensor
    axis: int
    values: torch.Tensor
    indices: torch.Tensor
    is_permutation: bool  # no index may occur twice
    any_order: bool

    def pick(self, indices: torch.Tensor) -> torch.Tensor | None:
        """What other indices pick, or None if they are not valid."""
        shape = list(self.source.shape)
        shape[self.axis] = -1
        indices = indices.long().reshape(shape)
        if indices.min() < 0 or indices.max() >= self.source.shape[self.axis]:
            return None
        if self.is_permutation and (indices.sort(self.axis).values.diff(dim=self.axis) == 0).any():
            return None
        return self.source.gather(self.axis, indices)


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
    """A scatter whose indices repeat. PyTorch documents that any one of the writes may win."""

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


# The positions of the results that hold vectors as columns, and their partners as rows.
_FACTORS = {
    "_linalg_svd": (0, 2),
    "_linalg_eigh": (1, None),
    "linalg_eig": (1, None),
    "linalg_qr": (0, 1),
}


@dataclass(frozen=True)
class Bases:
    """A decomposition whose vectors may have either sign, or any phase."""

    columns: torch.Tensor
    rows: torch.Tensor | None

    @classmethod
    def of(cls, operator: str, result: Any) -> "Bases | None":
        if operator not in _FACTORS:
            return None
        columns, rows = (None if at is None else result[at].clone() for at in _FACTORS[operator])
        return cls(columns, rows) if columns is not None and columns.numel() else None

    def turn(
        self, columns: torch.Tensor, rows: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Other factors with the phases of these. Their product does not change."""
        count = self.columns.shape[-1]
        if self.rows is not None:
            count = min(*self.columns.shape[-2:], *self.rows.shape[-2:])
        phases = (widen(columns).conj() * widen(self.columns)).sum(-2, keepdim=True)[..., :count]
        phases = torch.where(phases == 0, 1, phases.sgn())
        if rows is not None and self.rows is not None:
            rows = _turned(rows.mH, self.rows.mH, phases).mH.resolve_conj().contiguous()
        return _turned(columns, self.columns, phases), rows


def _turned(vectors: torch.Tensor, wanted: torch.Tensor, phases: torch.Tensor) -> torch.Tensor:
    """Vectors that have no partner may be any orthonormal basis of the space that is left."""
    count = phases.shape[-1]
    paired, rest = widen(vectors)[..., :count], widen(vectors)[..., count:]
    rest = rest @ (rest.mH @ widen(wanted)[..., count:])
    return torch.cat([paired * phases, rest], -1).to(vectors.dtype).contiguous()
