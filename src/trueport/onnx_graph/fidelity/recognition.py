"""Telling a model's task from the names, the shapes and the last operators of its outputs."""

import re
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError
from trueport.onnx_graph.fidelity.detection import Detector, Outputs
from trueport.onnx_graph.fidelity.padding import Tokens
from trueport.onnx_graph.fidelity.tasks import Classifier, Detection, Embedding, LanguageModel, Task
from trueport.onnx_graph.operators import LAYERS, SHAPE_OPS
from trueport.onnx_graph.traversal import operator_of, source

_CLASSES = re.compile("logit|prob|class|label", re.IGNORECASE)
_FEATURES = re.compile("embed|feat|pool|hidden", re.IGNORECASE)
_CHOOSING = {"Softmax", "LogSoftmax"}
_NORMALISING = {"LayerNormalization", "RMSNormalization", "LpNormalization", "GlobalAveragePool"}
_FEWEST_FEATURES = 16
_SPARE_WORDS = 0.02  # a head may be padded to a round size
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
    fixed_sizes: dict[str, set[int]]  # the axes of inputs and outputs that have one
    vocabularies: set[int]  # the rows of the tables that are looked up

    @staticmethod
    def of(model: ir.Model) -> "Outline":
        graph = model.graph
        tables = (node.inputs[0] for node in graph.all_nodes() if node.op_type == "Gather")
        return Outline(
            {str(value.name): _last_operator(value) for value in graph.outputs},
            {
                str(value.name): {
                    n for n, size in enumerate(value.shape or ()) if size and isinstance(size, int)
                }
                for value in (*graph.inputs, *graph.outputs)
            },
            {
                int(each.const_value.shape.numpy()[0])
                for each in tables
                if each and each.const_value is not None and len(each.const_value.shape) == 2
            },
        )

    def token_axis(self, name: str, output: NDArray[Any], tokens: Tokens | None) -> int | None:
        """An axis of a fixed size only happens to be as long as a free number of tokens."""
        axis = tokens.axis_in(output.shape) if tokens else None
        is_free = tokens and 1 not in self.fixed_sizes[tokens.input]
        return None if is_free and axis in self.fixed_sizes[name] else axis

    def tasks(self, outputs: Outputs, tokens: Tokens | None, asked: str | None) -> list[Task]:
        """The leading one comes first. One that is `asked` for needs no more than its shape."""
        floats = {
            name: each for name, each in outputs.items() if each.dtype.kind == "f" and each.size
        }
        found: list[Task] = []
        if asked in (None, "detection") and (detector := Detector.recognise(floats)):
            found.append(Detection(tuple({detector.scores: 0, detector.boxes: 0}), detector))
        else:
            found += filter(None, (self._task(name, each, tokens) for name, each in floats.items()))
            found.sort(key=lambda task: [LanguageModel, Classifier, Embedding].index(type(task)))
        if not asked:
            return found
        forced = (_as_asked(asked, name, each) for name, each in floats.items())
        chosen = [each for each in found if each.metric == asked] or [*filter(None, forced)][:1]
        if not chosen:
            shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in outputs.items())
            raise InputError(
                f"--metric {asked}: no {_WANTED[asked]} in {shapes}: pass a metric of your own"
            )
        return chosen

    def _task(self, name: str, output: NDArray[Any], tokens: Tokens | None) -> Task | None:
        last, width = self.last_operators[name], output.shape[-1:]
        has_tokens = self.token_axis(name, output, tokens) is not None
        if has_tokens and output.ndim != 3:
            return None
        if _FEATURES.search(name) or last in _NORMALISING:
            is_wide = output.ndim < 4 and width >= (_FEWEST_FEATURES,)
            return _as_asked("embedding", name, output) if is_wide else None
        if has_tokens and tokens and tokens.ids is not None and width > (tokens.ids.max(),):
            is_near = (abs(width[0] / each - 1) <= _SPARE_WORDS for each in self.vocabularies)
            if any(is_near):
                return LanguageModel((name,))
        if _CLASSES.search(name) or last in _CHOOSING or (output.ndim == 2 and last in LAYERS):
            return _as_asked("classifier", name, output)
        return None


def _as_asked(metric: str, name: str, output: NDArray[Any]) -> Task | None:
    axis = 1 if output.ndim > 3 else -1  # classes lie on the second axis of a map
    if output.ndim < 2 or output.shape[axis] < 2 or metric == "detection":
        return None
    if metric == "language":
        return LanguageModel((name,)) if output.ndim < 4 else None
    return Classifier((name,), axis) if metric == "classifier" else Embedding((name,))


def _last_operator(value: ir.Value) -> str | None:
    """Looking past a bias."""
    value = source(value, {*SHAPE_OPS, "Cast"})
    if (node := value.producer()) and node.op_type == "Add":
        varying = [each for each in node.inputs if each and not each.is_initializer()]
        if len(varying) == 1:
            return _last_operator(varying[0])
    return operator_of(value)
