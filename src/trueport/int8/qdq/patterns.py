"""Finding attention and residual blocks, which the planner and the linter both need."""

from collections.abc import Collection

import onnx_ir as ir

from trueport.int8.targets.base import Target
from trueport.onnx_graph.layers import factors, is_layer
from trueport.onnx_graph.operators import ACTIVATIONS, CONVOLUTIONS, DEQUANTIZE, QUANTIZE, SHAPE_OPS
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import operator_of, readers, source

PAIR = {QUANTIZE, DEQUANTIZE}
_LAYER_NORMS = {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}
_AROUND_SOFTMAX = {*SHAPE_OPS, *PAIR, "Cast", "Dropout"}


def attention_length(layer: ir.Node, shapes: Shapes, constant: Collection[ir.Value]) -> int | None:
    """The number of keys, if the layer is one of the two products of an attention."""
    if layer.op_type != "MatMul" or any(value in constant for value in factors(layer)):
        return None
    before = source(factors(layer)[0], _AROUND_SOFTMAX).producer()
    for node in filter(None, (before, softmax_after(layer.outputs[0], constant))):
        if node.op_type == "Softmax" and (shape := shapes.shape(node.outputs[0])):
            return shape[-1]
    return None


def holds_probabilities(value: ir.Value) -> bool:
    return operator_of(source(value, {*SHAPE_OPS, "Cast"})) == "Softmax"


def softmax_after(
    value: ir.Value, constant: Collection[ir.Value], steps: int = 3
) -> ir.Node | None:
    """The softmax whose logits these are, but for a constant factor, a bias or a mask."""
    for node, _ in readers(value, _AROUND_SOFTMAX):
        if node.op_type == "Softmax":
            return node
        is_scaling = node.op_type in ("Mul", "Div") and any(v in constant for v in node.inputs)
        is_on_the_way = steps and (is_scaling or node.op_type in ("Add", "Where"))
        if is_on_the_way and (found := softmax_after(node.outputs[0], constant, steps - 1)):
            return found
    return None


def feeds_layer_norm(value: ir.Value) -> bool:
    """Whether it does, as one operator or as the mean and difference that older exports hold."""
    operators = {node.op_type for node, _ in readers(value, {*SHAPE_OPS, *PAIR, "Cast"})}
    return bool(operators & _LAYER_NORMS) or operators >= {"ReduceMean", "Sub"}


def residual(
    add: ir.Node, constant: Collection[ir.Value], target: Target
) -> tuple[ir.Node, int] | None:
    """For the Add of a convolutional block: the convolution, and which input is the skip.

    With a convolution on both sides, the skip is the side that branched off more recently.
    """
    sides = [*filter(None, add.inputs)]
    if add.op_type != "Add" or len(sides) != 2 or any(side in constant for side in sides):
        return None
    if feeds_layer_norm(add.outputs[0]):
        return None
    ends = (_convolution_behind(side, add, constant, target) for side in sides)
    found = {index: node for index, node in enumerate(ends) if node}
    if not found or sides[0] is sides[1]:
        return None
    main = max(found, key=lambda index: _run_length(sides[index], constant))
    return found[main], 1 - main


def _convolution_behind(
    value: ir.Value, reader: ir.Node, constant: Collection[ir.Value], target: Target
) -> ir.Node | None:
    """The convolution whose result only `reader` gets, by way of what is fused into it."""
    allowed = {reader}
    while (node := value.producer()) and allowed.issuperset(value.consumers()):
        if node.op_type in CONVOLUTIONS:
            return node
        variable = [each for each in node.inputs if each and each not in constant]
        gates = [each for each in variable if operator_of(each) in ("Sigmoid", "HardSigmoid")]
        allowed = {node}
        if node.op_type == "Mul" and len(variable) == 2 and len(gates) == 1:  # x * sigmoid(x)
            variable.remove(gates[0])
            allowed.update(filter(None, [gates[0].producer()]))
            if source(gates[0], ACTIVATIONS) is not variable[0]:
                break
        if len(variable) != 1 or node.op_type not in target.epilogue:
            break
        value = variable[0]
    return None


def _run_length(value: ir.Value, constant: Collection[ir.Value]) -> int:
    """How many convolutions lie between a tensor and the last fork before it."""
    count = 0
    while (node := value.producer()) and sum(map(is_layer, value.consumers())) < 2:
        count += node.op_type in CONVOLUTIONS
        variable = [each for each in node.inputs if each and each not in constant]
        if not variable or (node.op_type in ("Add", "Concat") and len(variable) > 1):
            break
        value = variable[0]
    return count
