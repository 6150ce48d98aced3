"""Putting Q/DQ nodes where a plan has them, for kernels without or with zero points."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from trueport.int8.qdq.plan import Plan, dtype_of
from trueport.int8.qdq.saturation import largest_sums
from trueport.int8.ranges import STEPS
from trueport.int8.targets.base import Target
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.layers import channel_axis, factors, is_layer
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key, only_reader

_LEVELS = 255
_LARGEST_BIAS = 2.0**30  # leaves half of the accumulator to the products


@dataclass
class InsertSymmetricPass(ir.passes.InPlacePass):
    """Each planned input is read through a QuantizeLinear and a DequantizeLinear.

    - Zero points are int8 zeros, and scales have the type of their tensor.
    - The readers of one tensor share one pair.
    - A weight stays in float, which every TensorRT takes, with a scale for each output channel.
    """

    plan: Plan
    shapes: Shapes

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer = Namer(model)
        pairs: dict[tuple[ir.Value, int | None], ir.Value] = {}
        for node in list(model.graph):
            for index in self.plan.inputs.get(key(node), ()):
                value = node.inputs[index]
                assert value
                axis = weight_axis(node, value) if index == 1 else None
                if (value, axis) not in pairs:
                    scale = self._scale(value, axis, dtype_of(node, self.shapes).numpy())
                    pairs[value, axis] = _insert(value, scale, axis, node, namer)
                node.replace_input_with(index, pairs[value, axis])
        return ir.passes.PassResult(model, modified=bool(pairs))

    def _scale(self, value: ir.Value, axis: int | None, dtype: np.dtype[Any]) -> NDArray[Any]:
        if value.const_value is None:
            return np.array(self.plan.ranges[str(value.name)] / STEPS, dtype)
        return weight_scale(stored(value), axis)


@dataclass
class InsertUnsignedPass(ir.passes.InPlacePass):
    """Activations become uint8 with a zero point, weights int8, and biases int32.

    - All readers of a tensor in `written` get it from its DQ, or its producer would not fuse.
    - Of any other tensor, only `layers` do.
    - With `is_safe`, a weight's scale leaves room for the sum of each pair.
    """

    layers: Collection[ir.Node]
    written: Collection[ir.Value]
    ranges: Mapping[ir.Value, tuple[float, float]]
    is_safe: bool

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer = Namer(model)
        pairs: dict[ir.Value, ir.Value] = {}
        for node in list(model.graph):
            if node in self.layers:
                self._store_constants(node, namer)
            for index, value in enumerate(node.inputs):
                is_wanted = value in self.written or (node in self.layers and index < 2)
                if value and is_wanted and value in self.ranges:
                    if value not in pairs:
                        pairs[value] = self._pair(value, node, namer)
                    node.replace_input_with(index, pairs[value])
        return ir.passes.PassResult(model, modified=bool(pairs))

    def _pair(self, value: ir.Value, reader: ir.Node, namer: Namer) -> ir.Value:
        step, zero = unsigned_grid(*self.ranges[value])
        parameters = _parameters(value, np.array(step, np.float32), np.uint8(zero), namer)
        codes = _prepend(QUANTIZE, [value, *parameters], None, reader, namer)
        return _prepend(DEQUANTIZE, [codes, *parameters], None, reader, namer)

    def _store_constants(self, layer: ir.Node, namer: Namer) -> None:
        data, bias = factors(layer)[0], next(iter(layer.inputs[2:]), None)
        for index, weight in enumerate(factors(layer)):
            if weight.const_value is None:
                continue
            axis = weight_axis(layer, weight) if index else None
            content = stored(weight)
            sums = largest_sums(layer, content) if index and self.is_safe else np.zeros(())
            scale = weight_scale(content, axis, sums.max() if axis is None else sums)
            offsets = stored(bias) if bias and bias.const_value and data in self.ranges else None
            if bias and offsets is not None and offsets.shape == scale.shape:
                step = np.float32(unsigned_grid(*self.ranges[data])[0])
                scale = np.maximum(scale, np.abs(offsets) / (step * np.float32(_LARGEST_BIAS)))
                whole = np.rint(offsets / (scale * step)).astype(np.int32)
                _store(layer, 2, whole, scale * step, 0, namer)
            shape = [-1 if each == axis else 1 for each in range(content.ndim)]
            codes = np.rint(content / scale.reshape(shape)).astype(np.int8)
            _store(layer, index, codes, scale, axis, namer)


def weight_scale(weight: NDArray[Any], axis: int | None, sums: ArrayLike = 0) -> NDArray[Any]:
    """The least positive scales that keep every code, and `sums`, within -127 to 127."""
    others = tuple(each for each in range(weight.ndim) if each != axis)
    peak = np.maximum(np.maximum(weight.max(others), -weight.min(others)), sums).astype(np.float64)
    # A dead channel gets an ordinary scale: runtimes divide the bias by it.
    peak = np.where(peak > peak.max() * 2.0**-24, peak, peak.max() or 1.0)
    scale = (peak / STEPS).astype(weight.dtype)
    is_too_small = scale.astype(np.float64) * (STEPS + 0.25) < peak  # a subnormal one is coarse
    return np.where(is_too_small, np.nextafter(scale, np.ones_like(scale)), scale)


def weight_axis(node: ir.Node, value: ir.Value) -> int | None:
    if value.const_value is None or not is_layer(node):
        return None
    rank = len(value.const_value.shape)
    # TensorRT documents no axis for a stack of matrices, and here no axis counts the channels.
    is_grouped = node.op_type == "ConvTranspose" and node.attributes.get_int("group", 1) > 1
    is_stack = node.op_type == "MatMul" and rank != 2
    return None if is_grouped or is_stack else channel_axis(node, rank)


def unsigned_grid(low: float, high: float) -> tuple[float, int]:
    """The scale and the zero point for a range that holds zero."""
    step = float(np.float32((high - low) / _LEVELS))
    return step, round(-low / step)


def kernel_outputs(
    layers: Collection[ir.Node], graph: ir.Graph, target: Target
) -> dict[ir.Value, ir.Value]:
    """The tensors that integer kernels write, each with the tensor whose range it has.

    A node that is no layer, such as an Add, has such a kernel only if it reads such tensors.
    """
    found: dict[ir.Value, ir.Value] = {}
    for node in (each for each in graph if each.op_type in target.quantized_outputs):
        if node in layers if is_layer(node) else all(each in found for each in node.inputs):
            first = _after(node.outputs[0], target.epilogue)
            last = _after(first, target.commuting)
            if not last.is_graph_output():
                found |= {first: last, last: last}
    return found


def _after(value: ir.Value, operators: Collection[str]) -> ir.Value:
    node = only_reader(value)
    is_passed = node and node.op_type in operators and node.inputs[0] is value
    return node.outputs[0] if node and is_passed else value


def _insert(
    value: ir.Value, scale: NDArray[Any], axis: int | None, reader: ir.Node, namer: Namer
) -> ir.Value:
    name, parameters = value.name, _parameters(value, scale, np.int8(0), namer)
    for operator, result in ((QUANTIZE, "quantized"), (DEQUANTIZE, "dequantized")):
        node = _node(operator, [value, *parameters], axis, namer.fresh(f"{name}_{operator}"))
        value = namer.before(reader, node, f"{name}_{result}")
    return value


def _store(
    layer: ir.Node,
    index: int,
    codes: NDArray[Any],
    scale: NDArray[Any],
    axis: int | None,
    namer: Namer,
) -> None:
    value = layer.inputs[index]
    assert value
    inputs = [namer.initializer(f"{value.name}_quantized", codes)]
    inputs += _parameters(value, scale, codes.dtype.type(0), namer)
    layer.replace_input_with(index, _prepend(DEQUANTIZE, inputs, axis, layer, namer))


def _parameters(value: ir.Value, scale: NDArray[Any], zero: Any, namer: Namer) -> list[ir.Value]:
    return [
        namer.initializer(f"{value.name}_scale", scale),
        namer.initializer(f"{value.name}_zero_point", np.full(scale.shape, zero)),
    ]


def _prepend(
    operator: str, inputs: list[ir.Value], axis: int | None, reader: ir.Node, namer: Namer
) -> ir.Value:
    node = _node(operator, inputs, axis, namer.fresh(f"{inputs[0].name}_{operator}"))
    return namer.before(reader, node, f"{node.name}_output")


def _node(operator: str, inputs: list[ir.Value], axis: int | None, name: str) -> ir.Node:
    return ir.node(operator, inputs, {} if axis is None else {"axis": axis}, name=name)
