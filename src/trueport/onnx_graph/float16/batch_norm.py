"""Folding a batch norm into the layer before it, be it one node or a frozen Mul and Add."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.onnx_graph.constants import constant_values, evaluate, stored
from trueport.onnx_graph.editing import Namer, absorb
from trueport.onnx_graph.layers import channel_axis, factors, is_layer
from trueport.onnx_graph.traversal import only_reader


class FoldBatchNormPass(ir.passes.InPlacePass):
    """Conv, ConvTranspose or Gemm, then BatchNormalization, becomes the first alone.

    - Its result takes the name of the batch norm's, so that the range still fits.
    - The weights are new, since another layer may share the old ones.
    - It is left if anything else reads the layer's result, or a parameter is not stored.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        namer, modified = Namer(model), False
        for layer in list(model.graph):
            norm = only_reader(layer.outputs[0]) if is_layer(layer) else None
            if norm and _is_foldable(layer, norm):
                modified |= _fold(layer, norm, namer)
        return ir.passes.PassResult(model, modified)


class FoldAffinePass(ir.passes.InPlacePass):
    """An FP32 Conv takes in each Mul and Add after it that has one constant for each channel.

    - Its result takes the name of the last one's.
    - The weights are new, since another layer may share the old ones.
    """

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        constant, namer, modified = constant_values(model), Namer(model), False
        for layer in [node for node in model.graph if node.op_type == "Conv" and not node.domain]:
            parameters = [*filter(None, layer.inputs[1:])]
            if all(each.const_value and each.dtype == ir.DataType.FLOAT for each in parameters):
                while _fold_affine(layer, model, constant, namer):
                    modified = True
        return ir.passes.PassResult(model, modified)


def _is_foldable(layer: ir.Node, norm: ir.Node) -> bool:
    parameters = filter(None, (*layer.inputs[1:], *norm.inputs[1:]))
    return (
        norm.op_type == "BatchNormalization"
        and layer.op_type != "MatMul"
        and norm.graph is layer.graph
        and not norm.attributes.get_int("training_mode", 0)
        and not any(value.uses() or value.is_graph_output() for value in norm.outputs[1:])
        and all(value.const_value is not None for value in parameters)
    )


def _fold(layer: ir.Node, norm: ir.Node, namer: Namer) -> bool:
    gain, shift, mean, variance = (
        stored(each).astype(np.float64) for each in norm.inputs[1:] if each
    )
    weight = factors(layer)[1]
    old, bias = stored(weight), next((stored(each) for each in layer.inputs[2:] if each), 0.0)
    with np.errstate(all="ignore"):
        gain = gain / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
        bias = (np.float64(bias) * layer.attributes.get_float("beta", 1.0) - mean) * gain + shift
        contents = _scaled(old, gain, layer).astype(old.dtype), bias.astype(old.dtype)
    if not all(np.isfinite(each).all() for each in contents):  # as FP16 can overflow
        return False
    layer.resize_inputs(3)
    layer.attributes.pop("beta", None)
    for index, (role, content) in enumerate(zip(("folded", "bias"), contents, strict=True), 1):
        layer.replace_input_with(index, namer.initializer(f"{weight.name}_{role}", content))
    absorb(layer, norm)
    return True


def _scaled(weight: NDArray[Any], gain: NDArray[np.float64], layer: ir.Node) -> NDArray[Any]:
    if layer.op_type == "ConvTranspose":  # its axes are inputs, then the outputs of one group
        groups = layer.attributes.get_int("group", 1)
        grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        return np.reshape(grouped * gain.reshape(groups, 1, -1, 1), weight.shape)
    axis = channel_axis(layer, weight.ndim)
    shape = [-1 if each == axis else 1 for each in range(weight.ndim)]
    return np.asarray(weight * gain.reshape(shape))


def _fold_affine(layer: ir.Node, model: ir.Model, constant: set[ir.Value], namer: Namer) -> bool:
    result = layer.outputs[0]
    step = only_reader(result)
    if not step or step.op_type not in ("Mul", "Add") or step.graph is not layer.graph:
        return False
    other = step.inputs[step.inputs[0] is result]
    content = evaluate(other, model) if other and other in constant else None
    weight, *biases = (stored(each) for each in layer.inputs[1:] if each)
    if content is None or content.ndim > weight.ndim:
        return False
    shape = (1,) * (weight.ndim - content.ndim) + content.shape
    if content.size != shape[1] or shape[1] not in (1, len(weight)):
        return False
    vector, bias = content.ravel(), biases[0] if biases else np.zeros(len(weight), np.float32)
    layer.resize_inputs(3)
    if step.op_type == "Mul":
        scaled = (weight.T * vector).T
        layer.replace_input_with(1, namer.initializer(f"{result.name}_weight", scaled))
    bias = bias * vector if step.op_type == "Mul" else bias + vector
    layer.replace_input_with(2, namer.initializer(f"{result.name}_bias", bias))
    absorb(layer, step)
    return True
