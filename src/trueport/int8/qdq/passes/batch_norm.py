"""Folding a batch norm into the layer before it."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.editing import Namer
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
    result, name = layer.outputs[0], norm.outputs[0].name
    result.type, result.shape = norm.outputs[0].type, norm.outputs[0].shape
    norm.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
    assert norm.graph
    norm.graph.remove(norm, safe=True)
    result.name = name
    return True


def _scaled(weight: NDArray[Any], gain: NDArray[np.float64], layer: ir.Node) -> NDArray[Any]:
    if layer.op_type == "ConvTranspose":  # its axes are inputs, then the outputs of one group
        groups = layer.attributes.get_int("group", 1)
        grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        return np.reshape(grouped * gain.reshape(groups, 1, -1, 1), weight.shape)
    axis = channel_axis(layer, weight.ndim)
    shape = [-1 if each == axis else 1 for each in range(weight.ndim)]
    return np.asarray(weight * gain.reshape(shape))
