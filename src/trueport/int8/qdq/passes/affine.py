"""Folding a frozen batch norm, which exporters write as a Mul and an Add."""

import numpy as np
import onnx_ir as ir

from trueport.onnx_graph.constants import constant_values, evaluate, stored
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.traversal import only_reader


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
                while _fold(layer, model, constant, namer):
                    modified = True
        return ir.passes.PassResult(model, modified)


def _fold(layer: ir.Node, model: ir.Model, constant: set[ir.Value], namer: Namer) -> bool:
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
    name = step.outputs[0].name
    result.type, result.shape = step.outputs[0].type, step.outputs[0].shape
    step.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
    model.graph.remove(step, safe=True)
    result.name = name
    return True
