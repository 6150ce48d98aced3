"""The one judge of fidelity, for every command that makes or compares a narrow model."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.detection import Floats, Outputs
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.padding import Tokens
from trueport.onnx_graph.fidelity.recognition import Outline
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.fidelity.tasks import (
    Classifier,
    Figure,
    LanguageModel,
    Own,
    Pair,
    Task,
)
from trueport.onnx_graph.fidelity.variation import Part, Variation

_NARROW = 16  # numbers for each sample


@dataclass
class Output:
    """All that is known of one output."""

    token_axis: int | None
    is_narrow: bool
    are_logits: bool
    score: Score = field(default_factory=Score)
    variation: Variation = field(default_factory=Variation)

    @property
    def worst(self) -> Part | None:
        parts = self.variation.parts(self.are_logits)
        return min(parts, key=lambda part: part.cosine, default=None)

    @property
    def cosine(self) -> float | None:
        """The centred cosine of its worst part, or the plain one if nothing varies."""
        return worst.cosine if (worst := self.worst) else self.score.cosine

    def figure(self) -> Figure | None:
        """For an output of integers, the share that is equal."""
        value = self.score.agreement if self.cosine is None else self.cosine
        if value is None:
            return Figure("cosine", 0.0) if self.score.reshaped else None
        noises = self.variation.noises
        if len(noises) < 2 or not 0 < sum(noises) < math.inf:
            return Figure("cosine", value)
        spread = statistics.stdev(noises) / statistics.fmean(noises) / math.sqrt(len(noises))
        return Figure("cosine", value, (1 - value) * spread)

    def real(self, tokens: Tokens | None, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """False for padding, in a shape that broadcasts over the output."""
        axis = self.token_axis
        if not tokens or not axis or (shape[0], shape[axis]) != tokens.real.shape:
            return None
        return np.expand_dims(tokens.real, [n for n in range(1, len(shape)) if n != axis])

    def add(
        self, one: NDArray[Any], other: NDArray[Any], tokens: Tokens | None, batch: Batch
    ) -> None:
        real = self.real(tokens, one.shape)
        self.score.add(scores.of_output(one, other, list(batch.samples), real))
        if one.shape == other.shape and one.dtype.kind == "f":
            self.variation.add(*(self._rows(each, real, batch) for each in (one, other)))

    def _rows(
        self, array: NDArray[Any], real: NDArray[np.bool_] | None, batch: Batch
    ) -> NDArray[Any]:
        if self.token_axis:
            tokens = np.moveaxis(array, self.token_axis, 1)
            rows = tokens.reshape(-1, *tokens.shape[2:] or [1])
            return rows if real is None else rows[real.ravel()]
        rows = array if array.shape[:1] == (len(batch.samples),) else array[None]
        return rows.reshape(len(rows), *rows.shape[1:] or [1])


class Judge:
    """It is shown both models' outputs batch by batch, and recognises the task from the first."""

    def __init__(self, outline: Outline, metric: str | MetricFunction | None) -> None:
        self._outline, self._metric = outline, metric
        self.outputs: dict[str, Output] = {}
        self.tasks: list[Task] = []
        self.samples = 0
        self._first: dict[str, NDArray[Any]] = {}  # the first sample
        self._has_seen_another = False

    def again(
        self, batches: Iterable[Batch], expected: Iterable[Outputs], actual: Iterable[Outputs]
    ) -> "Judge":
        """A new judge of the same kind, which has seen these."""
        judge = Judge(self._outline, self._metric)
        for each in zip(batches, expected, actual, strict=True):
            judge.add(*each)
        return judge

    def add(self, batch: Batch, expected: Outputs, actual: Outputs) -> None:
        feeds = {name: batch.without_filling(each) for name, each in batch.feeds.items()}
        tokens = Tokens.of(feeds)
        if not self.samples:
            self._recognise(expected, tokens, len(batch.samples))
        self._look_for_another(feeds, len(batch.samples))
        self.samples += len(batch.samples)
        with np.errstate(all="ignore"):
            for name, output in self.outputs.items():
                output.add(expected[name], actual[name], tokens, batch)
            for task in self.tasks:
                if all(expected[name].shape == actual[name].shape for name in task.outputs):
                    task.add(Pair(feeds, tokens, expected, actual))

    @property
    def are_alike(self) -> bool:
        """Whether the samples, or all that the float model makes of them, are the same."""
        floats = [each for each in self.outputs.values() if each.score.samples]
        is_still = floats and not any(each.worst for each in floats)
        is_empty = not any(
            o.score.samples or o.score.choices or o.score.reshaped for o in self.outputs.values()
        )
        return bool(not self._has_seen_another or is_still or is_empty)

    @property
    def steering(self) -> Task | None:
        """The task whose figure a target is for. Without one, it is the centred cosine."""
        lead = next(iter(self.tasks), None)
        is_wanted = lead and (self._metric or lead.steers) and self._metric != "cosine"
        return lead if lead and is_wanted and lead.figure() else None

    @property
    def collapsed(self) -> Figure | None:
        figures = ((task.figure(), task.collapse) for task in self.tasks)
        return next((each for each, least in figures if each and each.value < least), None)

    def cosine(self) -> Figure:
        """Of the output that fares worst."""
        figures = filter(None, (each.figure() for each in self.outputs.values()))
        return min(figures, key=lambda each: each.value, default=Figure("cosine", 1.0))

    def figure(self) -> Figure:
        return (self.steering and self.steering.figure()) or self.cosine()

    def standing(self) -> Figure:
        """The figure for a search, which must not settle beside a task that has collapsed."""
        figure, worse = self.figure(), self.collapsed
        return replace(figure, value=min(figure.value, worse.value)) if worse else figure

    def probe(
        self, batch: Batch, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        """A random gradient of the outputs: times an error, it has the loss as its variance."""
        tokens = Tokens.of(batch.feeds)
        tasks = self.tasks if self._metric != "cosine" else []
        seeds = next(filter(None, (task.probe(tokens, outputs, random) for task in tasks)), None)
        return seeds or {
            name: self._signs(self.outputs[name], array.shape, tokens, random)
            for name, array in outputs.items()
        }

    def _signs(
        self,
        output: Output,
        shape: tuple[int, ...],
        tokens: Tokens | None,
        random: np.random.Generator,
    ) -> Floats:
        """Each part weighs as much as the whole, whatever its scale."""
        parts, batches = output.variation.parts(output.are_logits), len(output.variation.noises)
        signal = min((each.signal for each in parts if each.channels is None), default=0.0)
        seeds = random.choice([-1.0, 1.0], shape) / math.sqrt(2 * signal / batches if signal else 1)
        for part in parts:
            if (
                part.channels is not None
                and (part.axis < 0 or not output.token_axis)
                and len(shape) > part.axis
                and shape[part.axis] > part.channels[-1]
            ):
                np.moveaxis(seeds, part.axis, 0)[part.channels] *= math.sqrt(signal / part.signal)
        real = output.real(tokens, shape)
        return np.asarray(seeds if real is None else seeds * real, np.float32)

    def _recognise(self, outputs: Outputs, tokens: Tokens | None, samples: int) -> None:
        metric = self._metric
        asked = metric if isinstance(metric, str) and metric != "cosine" else None
        self.tasks = [Own(tuple(outputs)[:1], metric)] if callable(metric) else []
        self.tasks += self._outline.tasks(outputs, tokens, asked)
        logits = {t.outputs[0] for t in self.tasks if isinstance(t, Classifier | LanguageModel)}
        for name, array in outputs.items():
            is_narrow = array.dtype.kind == "f" and 0 < array.size < _NARROW * samples
            axis = self._outline.token_axis(name, array, tokens)
            self.outputs[name] = Output(axis, is_narrow, name in logits and array.ndim < 4)

    def _look_for_another(self, feeds: Outputs, samples: int) -> None:
        for name, array in feeds.items():
            for row in array if array.shape[:1] == (samples,) else [array]:
                if self._has_seen_another:
                    return
                self._has_seen_another = not np.array_equal(self._first.setdefault(name, row), row)
