"""Which tokens of a batch are real. What a model gives for padding is never read.

ONNX does not mark ids, masks and lengths, so they are known by their names.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NO_IDS = re.compile("mask|type|segment|position|len", re.IGNORECASE)
_MASK = re.compile("mask(?!ed)", re.IGNORECASE)
_DECODER = re.compile("decoder|tgt|target", re.IGNORECASE)


@dataclass(frozen=True)
class Tokens:
    real: NDArray[np.bool_]  # batch, length
    ids: NDArray[Any] | None = None

    def axes_in(self, shape: tuple[int, ...]) -> list[int]:
        """Where a tensor may have them: after the batch, or after the heads too."""
        count, length = self.real.shape
        axes = (2, 1) if len(shape) == 4 else (1,)
        return [n for n in axes if shape[:1] + shape[n : n + 1] == (count, length)]


def sequences_of(feeds: Mapping[str, NDArray[Any]]) -> dict[str, Tokens]:
    """By the input that has their length. Ids come before masks, and a decoder's first."""
    names = sorted(feeds, key=lambda name: not is_decoder(name))
    masks = {name: real for name in names if (real := _marked(name, feeds[name])) is not None}
    found = {}
    for name in names:
        array = feeds[name]
        if array.ndim == 2 and array.dtype.kind in "iu" and not _NO_IDS.search(name):
            found[name] = Tokens(_real_ids(name, feeds, masks), array)
    return found | {name: Tokens(real) for name, real in masks.items()}


def is_decoder(name: str) -> bool:
    return bool(_DECODER.search(name))


def _real_ids(
    name: str, feeds: Mapping[str, NDArray[Any]], masks: Mapping[str, NDArray[np.bool_]]
) -> NDArray[np.bool_]:
    count, length = feeds[name].shape
    marks = {
        other: np.arange(length) < array.reshape(count, 1)
        for other, array in feeds.items()
        if "len" in other.lower() and array.size == count and array.dtype.kind in "iu"
        if "past" not in other
    }
    marks |= {
        other: real[:, real.shape[1] - length :]  # a cache's tokens come first
        for other, real in masks.items()
        if len(real) == count and real.shape[1] >= length
    }
    own = [
        other
        for other in marks
        if is_decoder(other) == is_decoder(name) and ("encoder" in name or "encoder" not in other)
    ]
    # query_ids goes with query_mask, and attention_mask comes before global_attention_mask.
    stem = name.partition("_")[0]
    own.sort(key=lambda other: (not other.startswith(stem), "att" not in other, len(other)))
    return marks[own[0]] if own else np.ones((count, length), bool)


def _marked(name: str, array: NDArray[Any]) -> NDArray[np.bool_] | None:
    """The real tokens, if this is a mask of padding."""
    if not _MASK.search(name) or array.ndim != 2 or not array.size:
        return None
    real: NDArray[np.bool_] = array != 0
    if array.dtype.kind == "f" and array.max() == 0:  # it is added to the scores
        real = ~real
    elif not np.isin(array, (0, 1)).all():
        return None
    elif "key_padding" in name or ("pad" in name and not real[:, 0].any()):
        real = ~real  # PyTorch marks the padding, and Keras the rest
    # Holes mark something else, such as missing values, and there the outputs count most.
    has_holes = (np.diff(real, prepend=False, append=False).sum(1) > 2).any()
    return None if has_holes and "att" not in name else real
