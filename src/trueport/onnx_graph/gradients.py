"""Back-propagation through an ONNX graph. One pass shows how much every tensor matters."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import describe
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.layers import Floats, Window
from trueport.onnx_graph.operators import ACTIVATIONS, BOUNDED, NORMS
from trueport.onnx_graph.runner import Operator, Runner
from trueport.onnx_graph.traversal import operands

Array = NDArray[Any]


@dataclass(frozen=True)
class Step:
    """One node in one run."""

    node: ir.Node
    inputs: list[Any]  # None for one that is left out
    outputs: list[Any]
    gradients: list[Any]  # of the outputs; None for one that nothing depends on
    run: Callable[[Sequence[Array | None]], list[Array]]

    @property
    def gradient(self) -> Floats:
        return self.gradients[0]  # type: ignore[no-any-return]

    def number(self, name: str, default: int) -> int:
        return self.node.attributes.get_int(name, default)


def _sum(step: Step, index: int) -> Array:
    return -step.gradient if index and step.node.op_type == "Sub" else step.gradient


def _product(step: Step, index: int) -> Any:
    return step.gradient * step.inputs[1 - index]


def _quotient(step: Step, index: int) -> Any:
    direct = step.gradient / step.inputs[1]
    return -direct * step.inputs[0] / step.inputs[1] if index else direct


def _extreme(step: Step, index: int) -> Any:
    return step.gradient * (step.inputs[index] == step.outputs[0])


def _relu(step: Step, index: int) -> Any:
    return step.gradient * (step.outputs[0] > 0)


def _pointwise(step: Step, index: int) -> Any:
    """By a finite difference, which serves every activation."""
    inputs = list(step.inputs)
    nudge = np.abs(inputs[index]) * np.float32(2**-10) + np.float32(2**-12)
    inputs[index] = inputs[index] + nudge
    return step.gradient * (step.run(inputs)[0] - step.outputs[0]) / nudge


def _reshaped(step: Step, index: int) -> Array:
    return step.gradient.reshape(step.inputs[0].shape)


def _transposed(step: Step, index: int) -> Array:
    order = step.node.attributes.get_ints("perm")
    return step.gradient.transpose(np.argsort(order) if order else None)


def _moved(step: Step, index: int) -> Array:
    """Running the node on positions shows where each value goes, whatever the operator."""
    source, is_resize = step.inputs[index], step.node.op_type == "Resize"
    inputs = [
        np.zeros(each.shape) if each is not None and each.dtype.kind == "f" else each
        for each in step.inputs
    ]
    if is_resize:  # it has no kernel for doubles, and its other floats are sizes
        inputs = list(step.inputs)
    positions = np.arange(1, source.size + 1, dtype=np.float32 if is_resize else np.float64)
    inputs[index] = positions.reshape(source.shape)
    total = np.zeros(source.size + 1)
    for places, gradient in zip(step.run(inputs), step.gradients, strict=True):
        if gradient is not None:
            total += np.bincount(places.astype(np.intp).ravel(), gradient.ravel(), total.size)
    return total[1:].reshape(source.shape)


def _matrix_product(step: Step, index: int) -> Any:
    first, second = step.inputs[:2]
    if step.node.op_type == "MatMul":
        if index:
            return first.swapaxes(-1, -2) @ step.gradient
        return step.gradient @ second.swapaxes(-1, -2)
    if index == 2:
        return step.gradient
    flips = step.number("transA", 0), step.number("transB", 0)
    if index:
        result = (first if flips[0] else first.T) @ step.gradient
    else:
        result = step.gradient @ (second if flips[1] else second.T)
    return step.node.attributes.get_float("alpha", 1.0) * (result.T if flips[index] else result)


def _convolution(step: Step, index: int) -> Array:
    (data, weight), gradient, groups = step.inputs[:2], step.gradient, step.number("group", 1)
    window = Window(step.node, weight.shape[2:], data.shape[2:], gradient.shape[2:])
    matrix = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    patches = matrix @ gradient.reshape(len(data), groups, len(weight) // groups, -1)
    patches = patches.reshape(*data.shape[:2], -1, *gradient.shape[2:])
    result = window.zeros(data)
    for number, tap in enumerate(window.taps()):
        result[tap] += patches[:, :, number]
    return window.cropped(result)


def _deconvolution(step: Step, index: int) -> Any:
    (data, weight), gradient, groups = step.inputs[:2], step.gradient, step.number("group", 1)
    window = Window(step.node, weight.shape[2:], gradient.shape[2:], data.shape[2:])
    padded, matrix = window.padded(gradient), weight.reshape(groups, len(weight) // groups, -1)
    patches = np.stack([padded[tap] for tap in window.taps()], axis=2)
    return (matrix @ patches.reshape(len(data), groups, matrix.shape[2], -1)).reshape(data.shape)


def _pool(step: Step, index: int) -> Array:
    data, kernel = step.inputs[0], step.node.attributes.get_ints("kernel_shape", ())
    window = Window(step.node, kernel, data.shape[2:], step.gradient.shape[2:])
    padded, result = window.padded(data, -np.inf), window.zeros(data)
    for tap in window.taps():
        is_max = step.node.op_type == "MaxPool"
        share = padded[tap] == step.outputs[0] if is_max else 1 / math.prod(kernel)
        result[tap] += step.gradient * share
    return window.cropped(result)


def _reduction(step: Step, index: int) -> Any:
    data, gradient, result = step.inputs[0], step.gradient, step.outputs[0]
    if gradient.ndim < data.ndim:
        given = step.inputs[1] if len(step.inputs) > 1 else step.node.attributes.get_ints("axes")
        axes = tuple(range(data.ndim) if given is None else map(int, given))
        gradient, result = np.expand_dims(gradient, axes), np.expand_dims(result, axes)
    if "Max" in step.node.op_type or "Min" in step.node.op_type:
        return gradient * (data == result)
    if step.node.op_type == "ReduceL2":
        return gradient * data / result
    share = 1 if step.node.op_type == "ReduceSum" else gradient.size / data.size
    return np.broadcast_to(gradient * share, data.shape)


def _softmax(step: Step, index: int) -> Any:
    result, gradient, axis = step.outputs[0], step.gradient, step.number("axis", -1)
    if step.node.op_type == "LogSoftmax":
        return gradient - np.exp(result) * gradient.sum(axis, keepdims=True)
    return result * (gradient - (gradient * result).sum(axis, keepdims=True))


def _norm(step: Step, index: int) -> Any:
    data, gain, kind = step.inputs[0], step.inputs[1], step.node.op_type
    epsilon = step.node.attributes.get_float("epsilon", 1e-5)
    if kind == "BatchNormalization":
        gain = gain / np.sqrt(step.inputs[4] + epsilon)
    if kind in ("BatchNormalization", "InstanceNormalization", "GroupNormalization"):
        gain = np.repeat(gain, data.shape[1] // gain.size).reshape(-1, *[1] * (data.ndim - 2))
        rows = len(data) * step.number("num_groups", data.shape[1])
    else:
        rows = math.prod(data.shape[: step.number("axis", -1)])
    gradient, values = (step.gradient * gain).reshape(rows, -1), data.reshape(rows, -1)
    if kind == "BatchNormalization":
        return gradient.reshape(data.shape)
    if kind != "RMSNormalization":
        gradient, values = (each - each.mean(1, keepdims=True) for each in (gradient, values))
    variance = np.square(values).mean(1, keepdims=True) + epsilon
    gradient = gradient - values * ((gradient * values).mean(1, keepdims=True) / variance)
    return (gradient / np.sqrt(variance)).reshape(data.shape)


@dataclass(frozen=True)
class Rule:
    """From the gradients of an operator's outputs to that of one input."""

    apply: Callable[[Step, int], Any]
    reads_inputs: bool = False  # their values, and not just their shapes
    reads_outputs: bool = False
    inputs: int = 1  # how many of the first inputs it knows the gradient of


def _each(operators: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(operators.split(), rule)


_ALL = 2**31
_POINTWISE = " ".join([*ACTIVATIONS, *BOUNDED, "Exp Log Sqrt Pow Neg Abs Reciprocal Softplus"])
_MOVING = "Concat Split Slice Gather GatherElements GatherND ScatterND Where Expand Tile Pad"

RULES = {
    **_each(_POINTWISE, Rule(_pointwise, True, True)),
    **_each("Add Sub Sum", Rule(_sum, inputs=_ALL)),
    "Mul": Rule(_product, True, inputs=2),
    "Div": Rule(_quotient, True, inputs=2),
    **_each("Max Min", Rule(_extreme, True, True, _ALL)),
    "Relu": Rule(_relu, reads_outputs=True),
    **_each("Reshape Flatten Squeeze Unsqueeze Identity Dropout Cast", Rule(_reshaped)),
    "Transpose": Rule(_transposed),
    **_each(f"{_MOVING} DepthToSpace SpaceToDepth", Rule(_moved, inputs=_ALL)),
    "Resize": Rule(_moved, True),
    **_each("MatMul Gemm", Rule(_matrix_product, True, inputs=3)),
    "Conv": Rule(_convolution),
    "ConvTranspose": Rule(_deconvolution),
    **_each("MaxPool AveragePool", Rule(_pool, True, True)),
    **_each("ReduceMean ReduceSum GlobalAveragePool", Rule(_reduction)),
    **_each("ReduceMax ReduceMin ReduceL2 GlobalMaxPool", Rule(_reduction, True, True)),
    **_each("Softmax LogSoftmax", Rule(_softmax, reads_outputs=True)),
    **dict.fromkeys(NORMS, Rule(_norm, True)),
}


class Backward:
    """An operator with no rule hands on noise with the energy of its own gradient."""

    def __init__(self, model: ir.Model) -> None:
        self._constant = constant_values(model)
        self._nodes = [node for node in model.graph if node.outputs[0] not in self._constant]
        self._operators: dict[tuple[ir.Node, str], Operator] = {}
        self.unsupported: set[tuple[str, str]] = set()  # operator that got noise, and any error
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
        cause = ""
        if rule and index < rule.inputs:
            try:
                gradient = _summed_to(np.asarray(rule.apply(step, index), np.float32), like.shape)
                return gradient if np.isfinite(gradient.sum()) else _finite(gradient)
            except Exception as error:  # a form that it does not foresee makes the ranking rougher
                cause = describe(error)
        self.unsupported.add((step.node.op_type, cause))
        energy = sum(float(np.square(each).sum()) for each in step.gradients if each is not None)
        noise = random.standard_normal(like.shape, np.float32)
        return np.asarray(noise * (energy / max(1, like.size)) ** 0.5, np.float32)


def forward_runner(model: ir.Model) -> Runner:
    """Shows every tensor. A runner shows integers, such as indices, of outputs only."""
    clone = model.clone()
    made = [value for node in clone.graph for value in node.outputs if value.name]
    clone.graph.outputs.extend([value for value in made if not value.is_graph_output()])
    return Runner(clone, {str(value.name) for value in made}, "cpu")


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
