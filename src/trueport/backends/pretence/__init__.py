"""Lets code that is written for CUDA run unedited on a machine with no GPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from trueport.backends.pretence import autocast, extensions, hardware, streams, tensors
from trueport.backends.pretence.disguise import disguised
from trueport.backends.pretence.state import ACTIVE, Pretence
from trueport.tensors.host import HOST

__all__ = ["Pretence", "pretending_cuda"]


@contextmanager
def pretending_cuda(device: torch.device = HOST) -> Iterator[Pretence]:
    """In the user's code, "cuda" means `device`, whose tensors say that they are on an H100.

    The code of torch, Triton and trueport sees the truth. A `device` that is a GPU needs no
    pretence, and gets none.
    """
    pretence = Pretence(device)
    if device.type == "cuda":
        yield pretence
        return
    with ExitStack() as undo:
        if not ACTIVE:
            for owner, stand_ins in _stand_ins().items():
                undo.enter_context(disguised(owner, stand_ins))
            undo.enter_context(extensions.refusing_cuda_sources())
        ACTIVE.append(pretence)
        undo.callback(ACTIVE.remove, pretence)
        with pretence.undo:
            yield pretence


@cache
def _stand_ins() -> dict[Any, dict[str, Any]]:
    merged: dict[Any, dict[str, Any]] = {}
    for part in (tensors, hardware, streams, autocast):
        for owner, stand_ins in part.STAND_INS.items():
            merged.setdefault(owner, {}).update(stand_ins)
    return merged
