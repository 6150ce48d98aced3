"""All that is known of one output."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.detection import Floats
from trueport.onnx_graph.fidelity.figure import Figure
from trueport.onnx_graph.fidelity.padding import Tokens
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.fidelity.variation import Part, Variation

RUINED = 0.5
_SAME_DIRECTION, _SAME_SIZE = 0.9, 0.8


class TokenAxis(NamedTuple):
    input: str  # the one that has their length
    axis: int


@dataclass
class Output:
    token_axis: TokenAxis | None
    is_narrow: bool  # a few numbers for each sample, whose direction says little
    are_numbers: bool  # else labels, which are equal or not
    are_logits: bool
    has_chances: bool
    samples: int = 0
    score: Score = field(default_factory=Score)
    variation: Variation = field(default_factory=Variation)
    _parts: list[Part] | None = None

    @property
    def is_scored(self) -> bool:
        return bool(self.score.samples or self.score.choices)

    @property
    def parts(self) -> list[Part]:
        if self._parts is None:
            self._parts = self.variation.parts(self.are_logits, self.has_chances)
        return self._parts

    @property
    def worst(self) -> Part | None:
        return min(self.parts, key=lambda part: part.cosine, default=None)

    @property
    def cosine(self) -> float | None:
        """The centred cosine of its worst part, or the plain one if that is less.

        The plain one weighs all samples alike, so a few huge ones cannot hide the rest.
        """
        plain = self.score.cosine
        if not (worst := self.worst):
            return plain
        return worst.cosine if plain is None or self.is_narrow else min(worst.cosine, plain)

    @property
    def gain(self) -> float | None:
        """Of a part that has kept its direction but not its size, if there is one."""
        gains = (part.gain for part in self.parts if part.cosine >= _SAME_DIRECTION)
        return next((each for each in gains if min(each, 1 / each) < _SAME_SIZE), None)

    def figure(self) -> Figure | None:
        """For labels, the share that is equal. A sample of another shape counts as 0."""
        name, value = "agreement", self.score.agreement
        if self.cosine is not None:
            is_centred = self.worst and self.worst.cosine == self.cosine
            name, value = "centred cosine" if is_centred else "cosine", self.cosine
        if value is None:
            return Figure("cosine", 0.0) if self.score.reshaped else None
        value *= 1 - self.score.reshaped / self.samples
        noise = self.variation.noises.figure("noise")
        spread = noise.standard_error / noise.value if noise and 0 < noise.value < math.inf else 0
        return Figure(name, value, (1 - value) * spread)

    def tokens(self, sequences: Mapping[str, Tokens], shape: tuple[int, ...]) -> Tokens | None:
        if not self.token_axis or not (tokens := sequences.get(self.token_axis.input)):
            return None
        return tokens if self.token_axis.axis in tokens.axes_in(shape) else None

    def add(
        self, one: NDArray[Any], other: NDArray[Any], tokens: Tokens | None, batch: Batch
    ) -> None:
        self.samples, self._parts = self.samples + len(batch.samples), None
        self.score.add(scores.of_output(one, other, list(batch.samples), self._real(tokens, one)))
        if one.shape == other.shape and self.are_numbers:
            self.variation.add(*(self._rows(each, tokens, batch) for each in (one, other)))

    def probe(
        self, array: NDArray[Any], tokens: Tokens | None, random: np.random.Generator
    ) -> Floats:
        """As `Judge.probe`. Each part weighs as much as the whole, whatever its scale."""
        signal = min((each.signal for each in self.parts if each.channels is None), default=1.0)
        batches = self.variation.noises.batches if self.parts else 2
        seeds = random.choice([-1.0, 1.0], array.shape) / math.sqrt(2 * signal / batches)
        for part in self.parts:
            is_there = seeds.ndim > max(part.axis, 0) and (part.axis < 0 or not self.token_axis)
            if part.channels is not None and is_there:
                channels = np.moveaxis(seeds, part.axis, 0)
                chosen = part.channels[part.channels < len(channels)]
                channels[chosen] *= math.sqrt(signal / part.signal)
        real = self._real(tokens, array)
        return np.asarray(seeds if real is None else seeds * real, np.float32)

    def _real(self, tokens: Tokens | None, array: NDArray[Any]) -> NDArray[np.bool_] | None:
        """False for padding, in a shape that broadcasts over the output."""
        if not tokens or not self.token_axis:
            return None
        others = [n for n in range(1, array.ndim) if n != self.token_axis.axis]
        return np.expand_dims(tokens.real, others)

    def _rows(self, array: NDArray[Any], tokens: Tokens | None, batch: Batch) -> NDArray[Any]:
        if self.token_axis and array.ndim > self.token_axis.axis:
            moved = np.moveaxis(array, self.token_axis.axis, 1)
            rows = moved[tokens.real if tokens else np.ones(moved.shape[:2], bool)]
        else:
            rows = array if array.shape[:1] == (len(batch.samples),) else array[None]
        return rows if rows.ndim > 1 else rows[:, None]
