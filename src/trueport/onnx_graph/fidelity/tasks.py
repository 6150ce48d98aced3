"""What a model is used for, and the figure that its users care about."""

import inspect
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.fidelity.detection import Detector, Floats, Outputs, softmax
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.padding import Tokens
from trueport.report.text import counted

_MOST_VECTORS, _MOST_NEIGHBOURS, _FEWEST_VECTORS = 1024, 10, 8


@dataclass(frozen=True)
class Pair:
    """One batch in both models."""

    feeds: Outputs
    tokens: Tokens | None
    expected: Outputs
    actual: Outputs


@dataclass(frozen=True)
class Figure:
    """1 for the float model itself, and less for a worse one."""

    name: str
    value: float
    standard_error: float = 0.0


@dataclass
class Task:
    """It gathers, for each batch, what the narrow model earned of a total."""

    metric: ClassVar[str]  # for --metric
    title: ClassVar[str]
    goal: ClassVar[float]  # unless the user sets one
    collapse: ClassVar[float] = 0.75  # below this the model is no longer the same
    power: ClassVar[float] = 0.5  # the loss grows as this power of the squared error
    steers: ClassVar[bool] = False  # whether a few dozen samples give a figure to search by

    outputs: tuple[str, ...]
    shares: list[tuple[float, float]] = field(default_factory=list, kw_only=True)

    def add(self, pair: Pair) -> None:
        raise NotImplementedError

    def figure(self) -> Figure | None:
        return _ratio(self.title, self.shares)

    def measures(self) -> dict[str, float]:
        return {"agreement": figure.value} if (figure := self.figure()) else {}

    def probe(
        self, tokens: Tokens | None, outputs: Outputs, random: np.random.Generator
    ) -> dict[str, Floats]:
        """As `Judge.probe`, if the task has a loss of its own."""
        return {}

    def __str__(self) -> str:
        return f"{self.title} {figure.value:.1%}" if (figure := self.figure()) else ""


@dataclass
class Classifier(Task):
    metric, title, goal = "classifier", "top-1 agreement", 0.99

    axis: int = -1

    def add(self, pair: Pair) -> None:
        (name,) = self.outputs
        one, other = pair.expected[name], pair.actual[name]
        real = _real(pair.tokens, one) if one.ndim == 3 else ...
        same = (one.argmax(self.axis) == other.argmax(self.axis))[real]
        self.shares.append((same.sum(), same.size))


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
        self.shares.append(((one.argmax(-1) == other.argmax(-1)).sum(), len(one)))
        self.divergence += float(np.nansum(np.exp(one) * (one - other), dtype=np.float64))
        ids = pair.tokens.ids if pair.tokens else None
        if ids is not None and ids.shape == real.shape and ids.max(initial=0) < one.shape[1]:
            rows = np.flatnonzero(np.pad(real[:, 1:], [(0, 0), (0, 1)])[real])
            own, following = ids[real][rows], ids[real][rows + 1]
            chosen = one[rows, following], other[rows, following], one[rows, own]
            self.surprises -= np.sum(chosen, axis=1)
            self.followed += rows.size

    def measures(self) -> dict[str, float]:
        if not (tokens := sum(total for _, total in self.shares)):
            return {}
        found = super().measures() | {"tokens": tokens, "divergence": self.divergence / tokens}
        if self.followed and self.surprises[0] < self.surprises[2]:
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

    def __str__(self) -> str:
        if not (found := self.measures()):
            return ""
        text = f"{super().__str__()} of {counted(int(found['tokens']), 'token')}"
        text += f", divergence {found['divergence']:.2g}"
        if "perplexity" in found:
            text += f", perplexity {found['perplexity']:.2f} from {found['float_perplexity']:.2f}"
        return text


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
        self.vectors += [*both.reshape(len(both), 2, -1)][: _MOST_VECTORS - len(self.vectors)]

    def figure(self) -> Figure | None:
        if len(self.vectors) < _FEWEST_VECTORS or len({each.shape for each in self.vectors}) > 1:
            return None
        both = np.nan_to_num(np.stack(self.vectors, 1))
        with np.errstate(all="ignore"):
            both /= np.linalg.norm(both, axis=2, keepdims=True) + 1e-300
            one, other = both @ both.swapaxes(1, 2) - 3 * np.eye(both.shape[1])
        count = min(_MOST_NEIGHBOURS, len(one) // 4)
        chosen = np.take_along_axis(one, np.argsort(-other)[:, :count], 1)
        kept = chosen >= np.sort(one)[:, -count, None] - 1e-9  # a repeated sample is as near
        return _ratio(self.title, [(row.sum(), count) for row in kept])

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
        self.shares.append((count * self.detector.agreement(pair.expected, pair.actual), count))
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

    def __str__(self) -> str:
        if not (figure := self.figure()):
            return ""
        return f"{self.matched:,} of {self.boxes:,} boxes matched, {self.title} {figure.value:.4f}"


@dataclass
class Own(Task):
    """The user's metric."""

    goal, collapse, power, steers = 0.99, -math.inf, 1.0, True

    function: MetricFunction

    def add(self, pair: Pair) -> None:
        given = [pair.expected, pair.actual, pair.feeds][: 2 + _takes_inputs(self.function)]
        try:
            value = float(
                self.function(*({k: v.copy() for k, v in each.items()} for each in given))
            )
        except Exception as error:
            raise InputError(f"--metric: it failed: {describe(error)}") from None
        if not math.isfinite(value):
            raise InputError(f"--metric: it gave {value}")
        self.shares.append((value, 1))

    def figure(self) -> Figure | None:
        return _ratio(getattr(self.function, "__name__", "your metric"), self.shares)

    def measures(self) -> dict[str, float]:
        return {"score": figure.value} if (figure := self.figure()) else {}

    def __str__(self) -> str:
        return f"{figure.name} {figure.value:.4f}" if (figure := self.figure()) else ""


def _takes_inputs(function: MetricFunction) -> bool:
    """A third parameter with a default is the user's own, unless it is called `inputs`."""
    third = list(inspect.signature(function).parameters.values())[2:3]
    return any(
        each.kind <= each.POSITIONAL_OR_KEYWORD
        and (each.default is each.empty or each.name == "inputs")
        for each in third
    )


def _ratio(name: str, shares: list[tuple[float, float]]) -> Figure | None:
    earned, totals = np.array(shares, np.float64).reshape(-1, 2).T
    if not totals.sum():
        return None
    value = earned.sum() / totals.sum()
    spread = np.square(earned - value * totals).sum() * len(totals) / max(1, len(totals) - 1)
    return Figure(name, float(value), float(math.sqrt(spread) / totals.sum()))


def _real(tokens: Tokens | None, output: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row of the output's last axis."""
    fits = tokens and tokens.real.shape == output.shape[:-1]
    return tokens.real if tokens and fits else np.ones(output.shape[:-1], bool)


def _log_softmax(logits: NDArray[Any]) -> Floats:
    shifted = logits.astype(np.float32) - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))
