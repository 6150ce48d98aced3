"""The one judge of fidelity, for every command that makes or compares a narrow model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity.detection import Floats, Outputs
from trueport.onnx_graph.fidelity.figure import Figure
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.output import RUINED, Output
from trueport.onnx_graph.fidelity.padding import Tokens, sequences_of
from trueport.onnx_graph.fidelity.recognition import Outline
from trueport.onnx_graph.fidelity.tasks import Own, Pair, Task


class Judge:
    """It is shown both models' outputs batch by batch, and recognises the task from the first."""

    def __init__(self, outline: Outline, metric: str | MetricFunction | None) -> None:
        self._outline, self.metric = outline, metric
        self.outputs: dict[str, Output] = {}
        self.tasks: list[Task] = []
        self.samples = 0
        self._first: dict[str, NDArray[Any]] = {}  # the first sample
        self._has_seen_another = False

    def again(
        self, batches: Iterable[Batch], expected: Iterable[Outputs], actual: Iterable[Outputs]
    ) -> "Judge":
        """A new judge of the same kind, which has seen these."""
        judge = Judge(self._outline, self.metric)
        for each in zip(batches, expected, actual, strict=True):
            judge.add(*each)
        return judge

    def add(self, batch: Batch, expected: Outputs, actual: Outputs) -> None:
        feeds = {name: batch.without_filling(each) for name, each in batch.feeds.items()}
        sequences, count = sequences_of(feeds), len(batch.samples)
        if not self.samples:
            self.outputs, self.tasks = self._outline.recognise(
                expected, sequences, count, self.metric
            )
        self._look_for_another(feeds, count)
        self.samples += count
        tokens = self._tokens(sequences, expected)
        with np.errstate(all="ignore"):
            for name, output in self.outputs.items():
                output.add(expected[name], actual[name], tokens[name], batch)
            for task in self.tasks:
                pair = Pair(feeds, count, tokens[task.outputs[0]], expected, actual)
                if task.fits(pair):
                    task.add(pair)

    @property
    def are_alike(self) -> bool:
        """Whether the samples, or all that the float model makes of them, are the same."""
        scores = [each.score for each in self.outputs.values()]
        has_labels = any(not each.samples and (each.choices or each.reshaped) for each in scores)
        varies = has_labels or any(each.parts for each in self.outputs.values())
        return not (self._has_seen_another and varies)

    @property
    def steering(self) -> Task | None:
        """The task whose figure a target is for. Without one, it is the cosine."""
        lead = next(iter(self.tasks), None)
        is_wanted = lead and (self.metric or lead.steers) and self.metric != "cosine"
        return lead if lead and is_wanted and lead.figure() else None

    @property
    def collapsed(self) -> Figure | None:
        return min(self._collapses(), key=lambda each: each.value, default=None)

    @property
    def weakest(self) -> str | None:
        """The output that fares worst."""
        figures = {n: found.value for n, each in self.outputs.items() if (found := each.figure())}
        return min(figures, key=figures.__getitem__, default=None)

    def figure(self) -> Figure:
        name = self.weakest
        judged = self.steering or (self.outputs[name] if name else None)
        return (judged and judged.figure()) or Figure("cosine", 1.0)

    def standing(self) -> Figure:
        """The figure for a search, which must not settle beside one that has collapsed."""
        figure, worse = self.figure(), self.collapsed
        return replace(figure, value=min(figure.value, worse.value)) if worse else figure

    def probe(
        self, batch: Batch, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        """A random gradient of the outputs: times an error, it has the loss as its variance."""
        tokens = self._tokens(sequences_of(batch.feeds), outputs)
        for task in self.tasks if self.metric != "cosine" else ():
            if seeds := task.probe(tokens[task.outputs[0]], outputs, random):
                return seeds
        return {n: self.outputs[n].probe(array, tokens[n], random) for n, array in outputs.items()}

    def _tokens(self, sequences: dict[str, Tokens], outputs: Outputs) -> dict[str, Tokens | None]:
        return {n: self.outputs[n].tokens(sequences, array.shape) for n, array in outputs.items()}

    def _collapses(self) -> Iterator[Figure]:
        for task in self.tasks:
            if (figure := task.figure()) and figure.value < task.collapse:
                yield figure
        for name, output in self.outputs.items():
            if output.score.broken:
                yield Figure(name, 0.0)
            if isinstance(self.steering, Own):  # its author knows which outputs count
                continue
            if output.cosine is not None and output.cosine < RUINED:
                yield Figure(f"the cosine of {name}", output.cosine)
            if gain := output.gain:
                yield Figure(f"the size of {name}", min(gain, 1 / gain))

    def _look_for_another(self, feeds: Outputs, samples: int) -> None:
        for name, array in feeds.items():
            for row in array if array.shape[:1] == (samples,) else [array]:
                if self._has_seen_another:
                    return
                self._has_seen_another = not np.array_equal(self._first.setdefault(name, row), row)
