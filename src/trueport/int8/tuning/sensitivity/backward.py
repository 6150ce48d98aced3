"""Back-propagation through an ONNX graph. One pass shows how much every tensor matters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from trueport.int8.tuning.linear import Floats
from trueport.int8.tuning.sensitivity.derivatives import RULES, Array, Step
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.runner import Operator
from trueport.onnx_graph.traversal import operands


class Backward:
    """An operator with no rule hands on noise with the energy of its own gradient."""

    def __init__(self, model: ir.Model) -> None:
        self._constant = constant_values(model)
        self._nodes = [node for node in model.graph if node.outputs[0] not in self._constant]
        self._operators: dict[tuple[ir.Node, str], Operator] = {}
        self.unsupported: set[str] = set()  # the operators that got noise
        self.needed: set[str] = set()  # the tensors of which the shape is not enough
        for node in self._nodes:
            if rule := RULES.get(node.op_type):
                read = [*node.inputs] * rule.reads_inputs + [*node.outputs] * rule.reads_outputs
                if node.op_type in ("Mul", "Div") and node.inputs[1] in self._constant:
                    read = [node.inputs[1]]
                self.needed.update(str(value.name) for value in read if value)

    def run(
        self, tensors: dict[str, Array], seeds: Mapping[str, Floats], random: np.random.Generator
    ) -> Iterator[tuple[str, Floats]]:
        """Each tensor's gradient once it is complete, from the outputs to the inputs.

        It takes from `tensors` what it has passed, to free the memory.
        """
        gradients = dict(seeds)
        for node in reversed(self._nodes):
            names = [str(value.name) for value in node.outputs]
            after = [gradients.pop(name, None) for name in names]
            found = {n: each for n, each in zip(names, after, strict=True) if each is not None}
            yield from found.items()
            outputs = [tensors.pop(name, None) for name in names]
            if not found:
                continue
            inputs = [content(value, tensors) for value in node.inputs]
            step = Step(node, inputs, outputs, after, partial(self.call, node))
            for index, value in self._sources(node, tensors):
                name = str(value.name)
                gradient = self._derive(step, index, tensors[name], random)
                gradients[name] = gradients[name] + gradient if name in gradients else gradient
        yield from gradients.items()

    def call(self, node: ir.Node, inputs: Sequence[Array | None]) -> list[Array]:
        key = node, str([None if each is None else each.dtype.char for each in inputs])
        if key not in self._operators:
            self._operators[key] = Operator(node, inputs)
        return self._operators[key](inputs)

    def _sources(
        self, node: ir.Node, tensors: Mapping[str, Array]
    ) -> Iterator[tuple[int, ir.Value]]:
        captured = operands(node)[len([*filter(None, node.inputs)]) :]
        for index, value in enumerate([*node.inputs, *captured]):
            if value and value not in self._constant and value.name in tensors:
                is_float = tensors[str(value.name)].dtype.kind == "f"
                if is_float and node.op_type not in ("Shape", "Size"):
                    yield index, value

    def _derive(self, step: Step, index: int, like: Array, random: np.random.Generator) -> Floats:
        rule = None if step.node.domain else RULES.get(step.node.op_type)
        if rule and index < rule.inputs:
            # A form that the rule does not foresee only makes the ranking rougher.
            with suppress(Exception):
                gradient = _summed_to(np.asarray(rule.apply(step, index), np.float32), like.shape)
                return gradient if np.isfinite(gradient.sum()) else _finite(gradient)
        self.unsupported.add(step.node.op_type)
        energy = sum(float(np.square(each).sum()) for each in step.gradients if each is not None)
        noise = random.standard_normal(like.shape, np.float32)
        return np.asarray(noise * (energy / max(1, like.size)) ** 0.5, np.float32)


def content(value: ir.Value | None, tensors: Mapping[str, Array]) -> Any:
    if value is None or value.const_value is None:
        return tensors.get(str(value.name)) if value else None
    return widened(stored(value))


def widened(array: Array) -> Array:
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


def _finite(gradient: Floats) -> Floats:
    return np.nan_to_num(gradient, posinf=0, neginf=0)


def _summed_to(gradient: Floats, shape: tuple[int, ...]) -> Floats:
    """Undo broadcasting."""
    if gradient.shape == shape:
        return gradient
    full = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(full) if size == 1)
    return np.reshape(gradient.sum(axes), shape)
