"""Q/DQ for a target whose kernels take no zero points."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.qdq.plan import Plan, dtype_of
from trueport.int8.ranges import STEPS
from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.layers import channel_axis, is_layer
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key


class InsertSymmetricPass(ir.passes.InPlacePass):
    """Each planned input is read through a QuantizeLinear and a DequantizeLinear.

    - Zero points are int8 zeros, and scales have the type of their tensor.
    - The readers of one tensor share one pair.
    - A weight stays in float, which every TensorRT takes, with a scale for each output channel.
    """

    def __init__(self, plan: Plan, shapes: Shapes) -> None:
        super().__init__()
        self._plan, self._shapes = plan, shapes

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer = Namer(model)
        pairs: dict[tuple[ir.Value, int | None], ir.Value] = {}
        for node in list(model.graph):
            for index in self._plan.inputs.get(key(node), ()):
                value = node.inputs[index]
                assert value
                axis = weight_axis(node, value) if index == 1 else None
                if (value, axis) not in pairs:
                    scale = self._scale(value, axis, dtype_of(node, self._shapes).numpy())
                    pairs[value, axis] = _insert(value, scale, axis, node, namer)
                node.replace_input_with(index, pairs[value, axis])
        return ir.passes.PassResult(model, modified=bool(pairs))

    def _scale(self, value: ir.Value, axis: int | None, dtype: np.dtype[Any]) -> NDArray[Any]:
        if value.const_value is None:
            return np.array(self._plan.ranges[str(value.name)] / STEPS, dtype)
        return weight_scale(stored(value), axis)


def weight_scale(weight: NDArray[Any], axis: int | None) -> NDArray[Any]:
    """The least positive scales that keep every code within -127 to 127."""
    others = tuple(each for each in range(weight.ndim) if each != axis)
    peak = np.maximum(weight.max(others), -weight.min(others)).astype(np.float64)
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
    return (
        None if is_grouped or (node.op_type == "MatMul" and rank != 2) else channel_axis(node, rank)
    )


def _insert(
    value: ir.Value, scale: NDArray[Any], axis: int | None, reader: ir.Node, namer: Namer
) -> ir.Value:
    name = value.name
    parameters = (
        namer.initializer(f"{name}_scale", scale),
        namer.initializer(f"{name}_zero_point", np.zeros(scale.shape, np.int8)),
    )
    for operator, result in ((QUANTIZE, "quantized"), (DEQUANTIZE, "dequantized")):
        attributes = {} if axis is None else {"axis": axis}
        node = ir.node(
            operator, [value, *parameters], attributes, name=namer.fresh(f"{name}_{operator}")
        )
        reader.prepend(node)
        value = node.outputs[0]
        value.name = namer.fresh(f"{name}_{result}")
    return value
