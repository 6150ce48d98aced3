"""Decompositions whose vectors may have either sign, or any phase."""

from dataclasses import dataclass
from typing import Any

import torch

from trueport.tensors.host import widen

# The positions of the results that hold vectors as columns, and their partners as rows.
_FACTORS = {
    "_linalg_svd": (0, 2),
    "_linalg_eigh": (1, None),
    "linalg_eig": (1, None),
    "linalg_qr": (0, 1),
}


@dataclass(frozen=True)
class Bases:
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
