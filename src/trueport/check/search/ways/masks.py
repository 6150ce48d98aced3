"""Masks that hide nothing, a whole row, or the start of each row."""

from collections.abc import Callable, Iterator

import torch

from trueport.check.search.legal.example import Example
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.masks import Mask
from trueport.check.search.space import Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.host import widen

# Which elements of the rows get one value. The rest of a row that is named in part gets the other.
_PARTS: dict[str, Callable[[int, int], tuple[slice, slice]]] = {
    "throughout a row": lambda rows, width: (slice(rows // 2, rows // 2 + 1), slice(None)),
    "at the start of each row": lambda rows, width: (slice(None), slice(width * 3 // 4)),
    "everywhere": lambda rows, width: (slice(None), slice(None)),
}


def options(example: Example, facts: Facts) -> Iterator[Change]:
    for name, slot, mask in facts.free(example):
        if not isinstance(mask, Mask) or mask.form == "one-hot":
            continue
        for bit in (False, True):
            value = mask.filled(torch.tensor(bit), example.tensors[slot].dtype).item()
            for part in _PARTS:
                doubt = "a kernel may take a causal mask for granted" * (mask.form == "causal")
                words = f"`{name}` is {value:g} {part}" if value is not bit else ""
                words = words or f"`{name}` is {value} {part}"
                yield Change(f"mask {bit}", name, part, words, doubt)


def apply(draft: Draft, change: Change) -> None:
    slot, bit = draft.slot(change), change.kind.endswith("True")
    tensor, mask = draft.tensors[slot], draft.facts.contents[slot]
    assert isinstance(mask, Mask)
    require(tensor.numel())
    bits = (widen(tensor) == mask.on).reshape(-1, tensor.shape[-1] if tensor.dim() else 1)
    if "start" in str(change.value):
        bits[:] = not bit
    bits[_PARTS[str(change.value)](*bits.shape)] = bit
    draft.put(slot, mask.filled(bits.reshape(tensor.shape), tensor.dtype))
