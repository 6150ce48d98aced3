"""Telling a model's task from the names, the shapes and the last operators of its outputs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError
from trueport.onnx_graph.fidelity.detection import Detector, Outputs
from trueport.onnx_graph.fidelity.goal import MetricFunction
from trueport.onnx_graph.fidelity.output import Output, TokenAxis
from trueport.onnx_graph.fidelity.padding import Tokens, is_decoder
from trueport.onnx_graph.fidelity.tasks import (
    Classifier,
    Detection,
    Embedding,
    Labels,
    LanguageModel,
    Own,
    Task,
)
from trueport.onnx_graph.operators import COMPARISONS, LAYERS, SHAPE_OPS
from trueport.onnx_graph.traversal import operator_of, source

_CLASSES = re.compile("logit|prob|class|label|segm", re.IGNORECASE)
_FEATURES = re.compile("embed|feat|pool|hidden", re.IGNORECASE)
_FOR_TOKENS = re.compile("start|end|token", re.IGNORECASE)
_CHANCES = {"Softmax", "Sigmoid"}
_CHOOSING = {"Softmax", "LogSoftmax"}
_LABELLING = {"ArgMax", "ArgMin", *COMPARISONS}
_NORMALISING = {"LayerNormalization", "RMSNormalization", "LpNormalization", "GlobalAveragePool"}
_ROUNDING = {"Clip", "Round", "Floor", "Mul"}  # what makes pixels of floats
_NARROW = 16  # numbers for each sample
_SPARE_WORDS = 0.02  # a head may be padded to a round size
_LEADING = [Detection, LanguageModel, Classifier, Embedding, Labels]
_WANTED = {
    "detection": "boxes and scores",
    "classifier": "scores of classes",
    "language": "logits for each token",
    "embedding": "vector for each sample or token",
}


@dataclass(frozen=True)
class Outline:
    """What recognition needs of the float model, which a runner takes apart."""

    last_operators: dict[str, str | None]
    sizes: dict[str, dict[int, int | str]]  # of each input's and output's axes; a name if free
    vocabularies: set[int]  # the rows of the tables that are looked up

    @staticmethod
    def of(model: ir.Model) -> "Outline":
        graph = model.graph
        tables = (node.inputs[0] for node in graph.all_nodes() if node.op_type == "Gather")
        return Outline(
            {str(value.name): _last_operator(value) for value in graph.outputs},
            {str(value.name): _sizes(value) for value in (*graph.inputs, *graph.outputs)},
            {
                int(each.const_value.shape.numpy()[0])
                for each in tables
                if each and each.const_value is not None and len(each.const_value.shape) == 2
            },
        )

    def recognise(
        self,
        arrays: Outputs,
        sequences: Mapping[str, Tokens],
        samples: int,
        metric: str | MetricFunction | None,
    ) -> tuple[dict[str, Output], list[Task]]:
        """From what the float model gives for one batch. The leading task comes first."""
        if not arrays:
            raise InputError("no output of the model is a tensor, so fidelity cannot be measured")
        axes = {name: self._token_axis(name, each, sequences) for name, each in arrays.items()}
        tokens = {name: sequences[axis.input] for name, axis in axes.items() if axis}
        tasks = self._tasks(arrays, tokens) if metric != "regression" else []
        if callable(metric):
            tasks.insert(0, Own(tuple(arrays)[:1], metric))
        elif metric in _WANTED:
            tasks = [each for each in tasks if each.metric == metric]
            tasks = tasks or [self._forced(metric, arrays)]
        outputs = {}
        for name, array in arrays.items():
            kinds = {type(task) for task in tasks if name in task.outputs}
            last, is_float = self.last_operators[name], array.dtype.kind == "f"
            outputs[name] = Output(
                axes[name],
                is_narrow=is_float and 0 < array.size < _NARROW * samples,
                are_numbers=is_float or last in _ROUNDING,
                are_logits=bool(kinds & {Classifier, LanguageModel})
                and array.ndim < 3 + bool(axes[name]),
                has_chances=last in _CHANCES or Detection in kinds,
            )
        return outputs, tasks

    def _token_axis(
        self, name: str, output: NDArray[Any], sequences: Mapping[str, Tokens]
    ) -> TokenAxis | None:
        """An axis may only happen to be as long as a sequence, which the declared sizes show."""
        is_for_sample = _FEATURES.search(name) or _CLASSES.search(name)
        is_for_sample = is_for_sample if output.ndim == 2 and not _FOR_TOKENS.search(name) else None
        ranks = {}
        for given, tokens in sequences.items():
            length = self.sizes[given].get(1)
            for axis in tokens.axes_in(output.shape):
                size = self.sizes[name].get(axis)
                if not isinstance(size, int) or (size == length and not is_for_sample):
                    is_other_half = "encoder" in name and is_decoder(given)
                    ranks[TokenAxis(given, axis)] = size != length, is_other_half
        return min(ranks, key=ranks.__getitem__, default=None)

    def _tasks(self, arrays: Outputs, tokens: Mapping[str, Tokens]) -> list[Task]:
        if found := _detection({n: each for n, each in arrays.items() if n not in tokens}, False):
            return [found]
        tasks = (self._task(n, each, tokens.get(n)) for n, each in arrays.items() if each.size)
        return sorted(filter(None, tasks), key=lambda task: _LEADING.index(type(task)))

    def _task(self, name: str, output: NDArray[Any], tokens: Tokens | None) -> Task | None:
        last, width = self.last_operators[name], output.shape[-1] if output.ndim else 1
        if output.dtype.kind != "f":
            return Labels((name,)) if output.dtype == bool or last in _LABELLING else None
        if tokens and output.ndim != 3:
            return None
        is_named = _CLASSES.search(name)
        if not is_named and (_FEATURES.search(name) or last in _NORMALISING):
            return Embedding((name,)) if output.ndim in (2, 3) and width >= _NARROW else None
        if tokens and tokens.ids is not None and width > tokens.ids.max():
            is_near = (abs(width / each - 1) <= _SPARE_WORDS for each in self.vocabularies)
            if any(is_near):
                return LanguageModel((name,))
        task = self._classifier(name, output)
        if task.axis is None:
            return task if last == "Sigmoid" or is_named else None
        is_head = output.ndim == 2 and last in {*LAYERS, "Sigmoid"}
        return task if is_named or is_head or last in _CHOOSING else None

    def _classifier(self, name: str, output: NDArray[Any]) -> Classifier:
        is_chance = self.last_operators[name] == "Sigmoid" or "prob" in name.lower()
        return Classifier((name,), _class_axis(output), threshold=0.5 if is_chance else 0.0)

    def _forced(self, metric: str, arrays: Outputs) -> Task:
        """A task that is asked for needs no more than an output of its shape."""
        if metric == "detection" and (found := _detection(arrays, True)):
            return found
        for name, array in arrays.items():
            is_wide = array.ndim > 1 and array.shape[-1] > 1
            if array.dtype.kind != "f" or not array.size:
                continue
            if metric == "classifier":
                return self._classifier(name, array)
            if metric == "language" and is_wide and array.ndim < 4:
                return LanguageModel((name,))
            if metric == "embedding" and array.ndim > 1 and array[0].size > 1:
                return Embedding((name,))
        shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in arrays.items())
        raise InputError(
            f"--metric {metric}: no {_WANTED[metric]} in {shapes}: pass a metric of your own"
        )


def _detection(arrays: Outputs, is_asked: bool) -> Detection | None:
    found = Detector.recognise(arrays, is_asked)
    return Detection(tuple(dict.fromkeys([found.scores, found.boxes])), found) if found else None


def _class_axis(output: NDArray[Any]) -> int | None:
    """None if there is one score, for yes or no."""
    if output.ndim < 2:
        return None
    # Classes lie on the second axis of a map, unless a square lies there.
    is_first = output.ndim > 3 and not output.shape[1] == output.shape[2] != output.shape[-1]
    usual, other = (1, -1) if is_first else (-1, 1)
    adds_up = [np.allclose(output.sum(axis), 1, atol=1e-3) for axis in (usual, other)]
    axis = other if adds_up == [False, True] else usual
    return axis if output.shape[axis] > 1 else None


def _sizes(value: ir.Value) -> dict[int, int | str]:
    """Some exporters write -1 or 0 for a free size."""
    sizes = (max(each, 0) if isinstance(each, int) else each.value for each in value.shape or ())
    return {axis: size for axis, size in enumerate(sizes) if size}


def _last_operator(value: ir.Value) -> str | None:
    """Looking past a bias."""
    value = source(value, {*SHAPE_OPS, "Cast"})
    if (node := value.producer()) and node.op_type == "Add":
        varying = [each for each in node.inputs if each and not each.is_initializer()]
        if len(varying) == 1:
            return _last_operator(varying[0])
    return operator_of(value)
