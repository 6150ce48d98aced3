"""A detector's outputs as boxes and scores, and how well two sets of them agree."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Outputs = Mapping[str, NDArray[Any]]

_MOST = 300  # candidates that are compared
_FEWEST_CANDIDATES = 10
_SCORES = re.compile("logit|score|class|label|prob|conf", re.IGNORECASE)
# A box counts from the first score. Its match needs the second, so that no threshold is grazed.
_CONFIDENT, _STILL_SEEN, _SAME_PLACE = 0.25, 0.125, 0.5


@dataclass(frozen=True)
class Detector:
    """Where boxes and scores are: in two outputs, or in one with the box first, as YOLO has it."""

    boxes: str
    scores: str
    is_transposed: bool  # candidates are on the last axis
    activation: str  # none, sigmoid, or softmax with a last class for "no object"
    has_corners: bool  # else a centre and a size
    has_objectness: bool  # the first score multiplies the others, as in YOLOv5

    @staticmethod
    def recognise(outputs: Outputs, is_asked: bool = False) -> "Detector | None":
        """Unless it `is_asked` for, boxes that share a table with scores must be in pixels."""
        tables = {
            n: a for n, a in outputs.items() if a.ndim == 3 and a.dtype.kind == "f" and a.size
        }
        for name, boxes in tables.items():
            alike = [n for n, a in tables.items() if n != name and a.shape[:2] == boxes.shape[:2]]
            alike.sort(key=lambda other: not _SCORES.search(other))
            is_boxes = boxes.shape[2] == 4 and ("box" in name or not _SCORES.search(name))
            if is_boxes and boxes.shape[1] >= _FEWEST_CANDIDATES and alike:
                return _described(name, alike[0], False, boxes, tables[alike[0]])
        for name, table in tables.items():
            is_long = table.shape[1] < table.shape[2]
            for is_transposed in (is_long, not is_long):
                rows = table.swapaxes(1, 2) if is_transposed else table
                if rows.shape[2] > 4 and rows.shape[1] >= _FEWEST_CANDIDATES:
                    boxes, scores = rows[..., :4], rows[..., 4:]
                    are_boxes = is_asked or (boxes.max() > 2 and boxes[..., 2:].min() >= 0)
                    if are_boxes and _are_probabilities(scores):
                        return _described(name, name, is_transposed, boxes, scores)
        return None

    def agreement(self, expected: Outputs, actual: Outputs) -> float:
        """From 0 to 1. Each detection counts by its score, and finds its best match of its class.

        A match is worth the overlap of the boxes, times 1 less the difference of the scores.
        """
        images = zip(*self._decoded(expected), *self._decoded(actual), strict=True)
        return float(np.mean([_matched(*image) for image in images]))

    def matches(self, expected: Outputs, actual: Outputs) -> tuple[int, int]:
        """How many of the float model's confident boxes the other has too, and their number."""
        matched = count = 0
        images = zip(*self._decoded(expected), *self._decoded(actual), strict=True)
        for boxes, chances, other_boxes, other_chances in images:
            kept = np.argsort(-chances.max(-1))[:_MOST]
            kept = kept[chances[kept].max(-1) >= _CONFIDENT]
            is_seen = other_chances[:, chances[kept].argmax(-1)].T >= _STILL_SEEN
            is_near = _overlaps(boxes[kept], other_boxes) >= _SAME_PLACE
            matched, count = matched + int((is_seen & is_near).any(-1).sum()), count + kept.size
        return matched, count

    def probe(self, outputs: Outputs, random: np.random.Generator) -> dict[str, Floats]:
        """A random gradient with the weights that `agreement` gives to each number."""
        corners, chances = self._decoded(outputs)
        best = chances.max(-1, keepdims=True)
        weight = np.square(best)
        weight = np.sqrt(weight / (weight.sum((1, 2), keepdims=True) + 1e-12))
        sizes = np.tile(corners[..., 2:] - corners[..., :2], 2)
        sizes = np.maximum(sizes, sizes.max() / 50 + 1e-12)
        boxes = weight * random.standard_normal(corners.shape) / sizes
        scores = weight * random.standard_normal(best.shape) * (chances == best)
        if self.activation == "sigmoid":
            scores *= best * (1 - best)
        elif self.activation == "softmax":
            every = softmax(outputs[self.scores])
            scores = np.pad(scores, [(0, 0), (0, 0), (0, 1)])
            scores = every * (scores - (scores * every).sum(-1, keepdims=True))
        elif self.has_objectness:
            present, classes = np.split(outputs[self.scores][..., 4:], [1], -1)
            scores = np.concatenate([(scores * classes).sum(-1)[..., None], scores * present], -1)
        if self.boxes != self.scores:
            return {self.boxes: boxes.astype(np.float32), self.scores: scores.astype(np.float32)}
        table = np.concatenate([boxes, scores], -1, dtype=np.float32)
        return {self.boxes: table.swapaxes(1, 2) if self.is_transposed else table}

    def _decoded(self, outputs: Outputs) -> tuple[Floats, Floats]:
        boxes, scores = (outputs[name].astype(np.float32) for name in (self.boxes, self.scores))
        if self.boxes == self.scores:
            rows = boxes.swapaxes(1, 2) if self.is_transposed else boxes
            boxes, scores = rows[..., :4], rows[..., 4:]
        if self.activation == "sigmoid":
            scores = (1 + np.tanh(scores / 2)) / 2
        elif self.activation == "softmax":
            scores = softmax(scores)[..., :-1]
        elif self.has_objectness:
            scores = scores[..., :1] * scores[..., 1:]
        if not self.has_corners:
            centres, halves = boxes[..., :2], boxes[..., 2:] / 2
            boxes = np.concatenate([centres - halves, centres + halves], -1)
        return boxes, scores


def _described(
    name: str, other: str, is_transposed: bool, boxes: Floats, scores: Floats
) -> Detector:
    activation = "none" if _are_probabilities(scores) else "sigmoid"
    last = scores.shape[-1] - 1
    if activation == "sigmoid" and last and np.bincount(scores.argmax(-1).ravel()).argmax() == last:
        activation = "softmax" if np.median(scores[..., last]) > 0 else activation
    has_corners = bool((boxes[..., 2:] >= boxes[..., :2]).all())
    has_objectness = name == other and not is_transposed and _leads_with_objectness(scores)
    return Detector(name, other, is_transposed, activation, has_corners, has_objectness)


def _leads_with_objectness(scores: Floats) -> bool:
    """Either classes are confident even in the background, or only where the first score is."""
    is_sure = scores[..., 1:].max(-1, initial=0) >= _CONFIDENT
    is_present = scores[..., 0][is_sure] >= _CONFIDENT
    return bool(is_sure.any() and (is_sure.mean() > 0.2 or is_present.mean() > 0.9))


def _are_probabilities(scores: Floats) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _matched(boxes: Floats, chances: Floats, other_boxes: Floats, other_chances: Floats) -> float:
    """Both ways, so that an invented detection costs as a lost one does."""
    sides: Sequence[tuple[Floats, Floats]] = (boxes, chances), (other_boxes, other_chances)
    earned = total = 0.0
    for (own, scores), (theirs, their_scores) in (sides, sides[::-1]):
        kept = np.argsort(-scores.max(-1))[:_MOST]
        classes, best = scores[kept].argmax(-1), scores[kept].max(-1)
        nearness = 1 - np.abs(their_scores[:, classes].T - best[:, None])
        worth = np.nan_to_num(_overlaps(own[kept], theirs) * nearness).max(-1, initial=0)
        weights = np.nan_to_num(np.square(best), nan=1)  # many faint ones must not outweigh
        earned, total = earned + float(weights @ worth), total + float(weights.sum())
    return earned / total if total else 1.0


def _overlaps(first: Floats, second: Floats) -> Floats:
    def area(low: Floats, high: Floats) -> Floats:
        return np.asarray(np.maximum(high - low, 0).prod(-1))

    one, other = first[:, None], second[None]
    shared = area(
        np.maximum(one[..., :2], other[..., :2]), np.minimum(one[..., 2:], other[..., 2:])
    )
    union = area(one[..., :2], one[..., 2:]) + area(other[..., :2], other[..., 2:]) - shared
    return np.asarray(
        np.where(union > 0, shared / np.maximum(union, 1e-30), (one == other).all(-1))
    )
