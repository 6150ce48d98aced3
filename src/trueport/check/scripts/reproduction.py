"""One call's tensors, as Python source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from trueport.backends.base import Backend
from trueport.check.reference.oracle import Oracle
from trueport.check.scripts.literals import is_name, literal
from trueport.check.trial.call import Call, Setup
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import LOGGED
from trueport.tensors.host import is_inexact, widen
from trueport.tensors.layouts import DENSE, Geometry

_MOST_LITERALS = 300
_MARGIN = 64  # elements on each side of a tensor
_OF_MEMORY = "out-of-bounds-write", "out-of-bounds-read"
_TAKEN = """torch sys importlib complex kernel reference result expected actual copies before
    outside version data functools pathlib log emulated"""
_MADE = re.compile(r"tensor_\d+|shared_\d+|.*_buffer")  # the forms of the script's own names


@dataclass(frozen=True)
class Reproduction:
    """The call to repeat. For a crash, nothing is known of how it went."""

    oracle: Oracle
    setup: Setup
    code: str = "crash"
    call: Call | None = None
    evidence: Discrepancy | None = None
    first: Call | None = None
    cause: str = ""

    @property
    def is_logged(self) -> bool:
        """The emulator's log shows it, for which a storage must end where its tensor does."""
        return self.cause == LOGGED

    @cached_property
    def geometries(self) -> dict[int, Geometry]:
        """Of the tensors that need a buffer around them."""
        setup, found = self.setup, {}
        recorded = (
            dict(enumerate(self.oracle.problem.arguments.geometries)) if setup.as_recorded else {}
        )
        is_guarded = self.code in _OF_MEMORY and not self.is_logged
        for slot, tensor in enumerate(self.oracle.inputs):
            layout = setup.layouts.get(slot, DENSE)
            is_hit = self.code == "out-of-bounds-read" or (self.call and slot in self.call.damage)
            if (geometry := recorded.get(slot)) and not geometry.is_plain(tensor.shape):
                found[slot] = geometry
            elif layout is not DENSE or (is_guarded and is_hit):
                start = _MARGIN if is_guarded and not setup.hide_offset else 0
                strides = tuple(layout.strides(tensor.shape) or ())
                found[slot] = Geometry(strides, start + layout.shift)
        return found

    def placing(self, names: Sequence[str], backend: Backend) -> Iterator[str]:
        """The lines that move each tensor into its buffer, if it has one, and to the device."""
        homes: dict[str, list[int]] = {}
        for slot, geometry in self.geometries.items():
            owner = names[slot] if geometry.storage is None else f"shared_{abs(geometry.storage)}"
            homes.setdefault(f"{owner}_buffer", []).append(slot)
        for home, slots in homes.items():
            like, filler = self.oracle.inputs[slots[0]], self.setup.guard_byte(slots[0])
            size = max(map(self._reach, slots)) * like.itemsize
            filled = f"torch.full([{size}], {filler:#x}, dtype=torch.uint8)"
            yield f"{home} = {filled}.view({like.dtype})"
            for slot in slots:
                part = once(self.geometries[slot])
                yield f"{self.view(home, slot)}{part}.copy_({names[slot]}{part})"
            yield from [f"{home} = {home}{moved(backend)}"] * (not backend.is_host)
            yield from (f"{names[slot]} = {self.view(home, slot)}" for slot in slots)
        for slot, name in enumerate(names):
            if slot not in self.geometries and not backend.is_host:
                yield f"{name} = {name}{moved(backend)}"

    def view(self, buffer: str, slot: int) -> str:
        shape, geometry = list(self.oracle.inputs[slot].shape), self.geometries[slot]
        return f"{buffer}.as_strided({shape}, {list(geometry.strides)}, {geometry.offset})"

    def pick(self, position: int) -> str:
        """What selects one result."""
        return f"[{position}]" if self.call and len(self.call.results) > 1 else ""

    def _reach(self, slot: int) -> int:
        tensor, geometry = self.oracle.inputs[slot], self.geometries[slot]
        span = geometry.span(tensor.shape)
        return geometry.offset + (span if self.is_logged else max(tensor.numel(), span) + _MARGIN)


def variables(names: Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        name = re.sub(r"\W+", "_", "x" if name == "self" else name, flags=re.ASCII).strip("_")
        is_free = is_name(name) and name not in (*_TAKEN.split(), *found)
        found.append(name if is_free and not _MADE.fullmatch(name) else f"tensor_{len(found)}")
    return found


def tensor_source(tensor: torch.Tensor) -> str:
    """Its very values if they are few, and else a draw from their range."""
    shape, dtype = list(tensor.shape), tensor.dtype
    if not tensor.numel():
        return f"torch.empty({shape}, dtype={dtype})"
    if tensor.numel() <= _MOST_LITERALS:
        return f"torch.tensor({literal(_shortened(tensor).tolist())}, dtype={dtype})"
    low, high = (float(each) for each in widen(tensor).real.nan_to_num(0, 0, 0).aminmax())
    if is_inexact(tensor):
        return f"torch.empty({shape}).uniform_({low:.6g}, {high:.6g}).to({dtype})"
    return f"torch.randint({int(low)}, {int(high) + 1}, {shape}).to({dtype})"


def moved(backend: Backend) -> str:
    return "" if backend.is_host else f".to({str(backend.device)!r})"


def once(geometry: Geometry) -> str:
    """The index that takes an expanded axis only once, since it cannot be written whole."""
    parts = [":" if stride else ":1" for stride in geometry.strides]
    return "" if all(geometry.strides) else f"[{', '.join(parts)}]"


def _shortened(tensor: torch.Tensor) -> torch.Tensor:
    """In fp64, with the fewest digits that give the same tensor back."""
    if not tensor.is_floating_point():
        return tensor
    for digits in range(1, 10):
        numbers = [float(f"{each:.{digits}g}") for each in widen(tensor).view(-1).tolist()]
        short = torch.tensor(numbers, dtype=torch.float64).view(tensor.shape)
        if torch.equal(widen(short.to(tensor.dtype)).nan_to_num(), widen(tensor).nan_to_num()):
            return short
    return widen(tensor)
