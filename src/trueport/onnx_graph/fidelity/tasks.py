"""What a model is used for, and the figure that its users care about."""

import inspect
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.fidelity.detection import Detector, Floats, Outputs, softmax
from trueport.onnx_graph.fidelity.figure import Figure, Tally
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.padding import Tokens
from trueport.report.text import counted

_MOST_VECTORS, _MOST_NEIGHBOURS, _FEWEST_VECTORS = 1024, 10, 8
_MOST_NUMBERS = 2**22  # in the vectors of one model
_TIE = 0.05  # of the scatter of a sample's similarities
_FEWEST_RARE = 8  # labels other than the commonest


@dataclass(frozen=True)
class Pair:
    """One batch in both models."""

    feeds: Outputs
    samples: int
    tokens: Tokens | None  # those of the task's output
    expected: Outputs
    actual: Outputs


@dataclass
class Task:
    """It is reported with the first of its outputs."""

    metric: ClassVar[str]  # for --metric
    title: ClassVar[str]
    goal: ClassVar[float]  # unless the user sets one
    collapse: ClassVar[float] = 0.75  # below this the model is no longer the same
    power: ClassVar[float] = 0.5  # the loss grows as this power of the squared error
    steers: ClassVar[bool] = False  # whether a few dozen samples give a figure to search by

    outputs: tuple[str, ...]
    tally: Tally = field(default_factory=Tally, kw_only=True)

    def fits(self, pair: Pair) -> bool:
        return all(pair.expected[n].shape == pair.actual[n].shape for n in self.outputs)

    def add(self, pair: Pair) -> None:
        raise NotImplementedError

    def figure(self) -> Figure | None:
        return self.tally.figure(self.title)

    def measures(self) -> dict[str, float]:
        return {"agreement": figure.value} if (figure := self.figure()) else {}

    def probe(
        self, tokens: Tokens | None, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        """As `Judge.probe`, if the task has a loss of its own."""
        return {}

    def phrases(self) -> list[str]:
        """For a message. One of them starts with the figure's name."""
        return [f"{self.title} {figure.value:.1%}"] if (figure := self.figure()) else []


@dataclass
class Classifier(Task):
    metric, title, goal = "classifier", "top-1 agreement", 0.99

    axis: int | None  # None for one score, which means yes above the threshold
    threshold: float

    def add(self, pair: Pair) -> None:
        one, other = (self._chosen(each[self.outputs[0]]) for each in (pair.expected, pair.actual))
        same = np.asarray(one == other)[_among(pair.tokens, one)]
        self.tally.add(same.sum(), same.size)

    def _chosen(self, scores: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(
            scores > self.threshold if self.axis is None else scores.argmax(self.axis)
        )


@dataclass
class Labels(Task):
    """Cohen's kappa. Where one label fills most places, a dead model agrees most of the time."""

    metric, title, goal, collapse = "", "agreement beyond chance", 0.99, 0.5

    counts: tuple[Counter[int], ...] = field(default_factory=lambda: (Counter(), Counter()))

    def add(self, pair: Pair) -> None:
        one, other = (each[self.outputs[0]] for each in (pair.expected, pair.actual))
        one, other = (each[_among(pair.tokens, each)] for each in (one, other))
        self.tally.add((one == other).sum(), one.size)
        for counts, labels in zip(self.counts, (one, other), strict=True):
            values, times = np.unique(labels, return_counts=True)
            counts.update(dict(zip(values.tolist(), times.tolist(), strict=True)))

    def figure(self) -> Figure | None:
        (ours, theirs), total = self.counts, self.tally.total
        if total - max(ours.values(), default=0) < _FEWEST_RARE:
            return None
        chance = sum(times * theirs[label] for label, times in ours.items()) / total
        return Figure(self.title, (self.tally.earned - chance) / (total - chance))

    def measures(self) -> dict[str, float]:
        return {"kappa": figure.value} if (figure := self.figure()) else {}


@dataclass
class LanguageModel(Task):
    metric, title, goal, steers = "language", "next-token agreement", 0.98, True

    divergence: float = 0.0
    followed: int = 0  # tokens whose next is known
    # Of that next token in both models, and of the token itself, which a masked model predicts.
    surprises: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))

    def add(self, pair: Pair) -> None:
        (name,) = self.outputs
        real = _real(pair.tokens, pair.expected[name])
        one, other = (_log_softmax(each[name][real]) for each in (pair.expected, pair.actual))
        self.tally.add((one.argmax(-1) == other.argmax(-1)).sum(), len(one))
        self.divergence += _divergence(one, other)
        ids = pair.tokens.ids if pair.tokens else None
        if ids is not None and ids.shape == real.shape and ids.max(initial=0) < one.shape[1]:
            rows = np.flatnonzero(np.pad(real[:, 1:], [(0, 0), (0, 1)])[real])
            own, following = ids[real][rows], ids[real][rows + 1]
            chosen = one[rows, following], other[rows, following], one[rows, own]
            self.surprises -= np.sum(chosen, axis=1)
            self.followed += rows.size

    def measures(self) -> dict[str, float]:
        if not (tokens := self.tally.total):
            return {}
        found = super().measures() | {"tokens": tokens, "divergence": self.divergence / tokens}
        if self.followed and self.surprises[0] < 2 * self.surprises[2]:
            with np.errstate(over="ignore"):
                before, after = np.exp(self.surprises[:2] / self.followed)
            found |= {"float_perplexity": before, "perplexity": after}
        return found

    def probe(
        self, tokens: Tokens | None, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        """Its variance is the divergence: only the likely tokens count, against each other."""
        (name,) = self.outputs
        real, chances = _real(tokens, outputs[name]), softmax(outputs[name])
        pushes = np.sqrt(chances) * random.standard_normal(chances.shape, np.float32)
        pushes -= chances * pushes.sum(-1, keepdims=True)
        return {
            name: pushes * (real[..., None] / math.sqrt(8 * real.sum() or 1)).astype(np.float32)
        }

    def phrases(self) -> list[str]:
        if not (found := self.measures()):
            return []
        tokens = counted(int(found["tokens"]), "token")
        phrases = [*super().phrases(), f"divergence {found['divergence']:.2g} in {tokens}"]
        if "perplexity" in found:
            before, after = found["float_perplexity"], found["perplexity"]
            phrases.append(f"perplexity {after:.5g} against {before:.5g} in float")
        return phrases


@dataclass
class Embedding(Task):
    """Whether each sample keeps its nearest neighbours among the others. Tokens are averaged."""

    metric, title, goal, collapse = "embedding", "neighbours kept", 0.95, 0.6

    vectors: list[NDArray[np.float64]] = field(default_factory=list)  # of both models

    def add(self, pair: Pair) -> None:
        (name,) = self.outputs
        both = np.stack([pair.expected[name], pair.actual[name]], 1, dtype=np.float64)
        if both.ndim == 4:
            real = _real(pair.tokens, pair.expected[name])
            both = np.where(real[:, None, :, None], both, 0).sum(2)
        room = min(_MOST_VECTORS, max(_FEWEST_VECTORS, 2 * _MOST_NUMBERS // (both[:1].size or 1)))
        self.vectors += [*both.reshape(len(both), 2, -1)][: max(0, room - len(self.vectors))]
        self.tally = Tally()

    def figure(self) -> Figure | None:
        is_even = len({each.shape for each in self.vectors}) == 1
        if not self.tally.batches and len(self.vectors) >= _FEWEST_VECTORS and is_even:
            with np.errstate(all="ignore"):
                self._rank(np.nan_to_num(np.stack(self.vectors, 1), posinf=0, neginf=0))
        return super().figure()

    def _rank(self, both: NDArray[np.float64]) -> None:
        both /= np.linalg.norm(both, axis=2, keepdims=True) + 1e-300
        size, count = both.shape[1], min(_MOST_NEIGHBOURS, both.shape[1] // 4)
        one, other = (both @ both.swapaxes(1, 2))[:, ~np.eye(size, dtype=bool)].reshape(2, size, -1)
        chosen = np.take_along_axis(one, np.argsort(-other)[:, :count], 1)
        # Among near duplicates any noise changes the order, and none of them is a worse answer.
        least = np.sort(one)[:, -count] - _TIE * one.std(1) - 1e-12
        for kept in (chosen >= least[:, None]).sum(1):
            self.tally.add(kept, count)

    def measures(self) -> dict[str, float]:
        return {"neighbours_kept": figure.value} if (figure := self.figure()) else {}


@dataclass
class Detection(Task):
    metric, title, goal, collapse, steers = "detection", "detection score", 0.95, 0.6, True

    detector: Detector
    boxes: int = 0
    matched: int = 0

    def add(self, pair: Pair) -> None:
        count = len(pair.expected[self.detector.boxes])
        self.tally.add(count * self.detector.agreement(pair.expected, pair.actual), count)
        matched, boxes = self.detector.matches(pair.expected, pair.actual)
        self.matched, self.boxes = self.matched + matched, self.boxes + boxes

    def measures(self) -> dict[str, float]:
        if not (figure := self.figure()):
            return {}
        share = self.matched / self.boxes if self.boxes else figure.value
        return {"detection_score": figure.value, "boxes": self.boxes, "agreement": share}

    def probe(
        self, tokens: Tokens | None, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        return self.detector.probe(outputs, random)

    def phrases(self) -> list[str]:
        if not (figure := self.figure()):
            return []
        boxes = f"{self.matched:,} of {self.boxes:,} boxes matched"
        return [boxes if self.boxes else "no confident box", f"{self.title} {figure.value:.4f}"]


@dataclass
class Own(Task):
    """The user's metric."""

    goal, collapse, power, steers = 0.99, -math.inf, 1.0, True

    function: MetricFunction

    def fits(self, pair: Pair) -> bool:
        return True

    def add(self, pair: Pair) -> None:
        try:
            given = [pair.expected, pair.actual, pair.feeds][: 2 + _takes_inputs(self.function)]
            value = float(
                self.function(*({k: v.copy() for k, v in each.items()} for each in given))
            )
        except Exception as error:  # the user's function raises what it likes
            raise InputError(f"--metric: it failed: {describe(error)}") from None
        if not math.isfinite(value):
            raise InputError(f"--metric: it gave {value}")
        self.tally.add(value * pair.samples, pair.samples)

    def figure(self) -> Figure | None:
        return self.tally.figure(getattr(self.function, "__name__", "your metric"))

    def measures(self) -> dict[str, float]:
        return {"score": figure.value} if (figure := self.figure()) else {}

    def phrases(self) -> list[str]:
        return [f"{figure.name} {figure.value:.4f}"] if (figure := self.figure()) else []


def _takes_inputs(function: MetricFunction) -> bool:
    """A third parameter with a default is the user's own, unless it is called `inputs`."""
    third = list(inspect.signature(function).parameters.values())[2:3]
    return any(
        each.kind <= each.POSITIONAL_OR_KEYWORD
        and (each.default is each.empty or each.name == "inputs")
        for each in third
    )


def _among(tokens: Tokens | None, choices: NDArray[Any]) -> Any:
    """An index of those that are for real tokens."""
    return tokens.real if tokens and tokens.real.shape == choices.shape[:2] else ...


def _real(tokens: Tokens | None, output: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row of the output's last axis."""
    fits = tokens and tokens.real.shape == output.shape[:-1]
    return tokens.real if tokens and fits else np.ones(output.shape[:-1], bool)


def _divergence(one: Floats, other: Floats) -> float:
    """Kullback and Leibler's, summed over rows of log-probabilities."""
    chances = np.exp(one)
    return max(float(np.sum(chances * (one - other), where=chances > 0, dtype=np.float64)), 0.0)


def _log_softmax(logits: NDArray[Any]) -> Floats:
    shifted = logits.astype(np.float32) - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))
