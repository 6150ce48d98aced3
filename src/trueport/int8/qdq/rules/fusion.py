"""Rules for where pairs stand, which decides what TensorRT can fuse and what accuracy is lost."""

from collections.abc import Iterator

import onnx_ir as ir

from trueport.int8.qdq.patterns import attention_length, feeds_layer_norm, residual, softmax_after
from trueport.int8.qdq.reading import QuantizedModel, Violation
from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.operators import ACTIVATIONS, CONVOLUTIONS, DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.traversal import only_reader, operator_of, readers, source, title


def layer_inputs(model: QuantizedModel) -> Iterator[Violation]:
    for layer in layers_of(model.model):
        if layer.outputs[0] in model.constant:
            continue
        plain = [str(each.name) for each in factors(layer) if not model.feeding(each)]
        if len(plain) == 2:
            yield Violation("float-layer", title(layer))
        elif plain and not _is_weight_only(model, layer):
            yield Violation("half-quantized", title(layer), f"{plain[0]} has no Q/DQ")
        length = 0 if plain else attention_length(layer, model.shapes, model.constant) or 0
        if length > TARGET.longest_attention:
            yield Violation("long-attention", title(layer), f"{length:,} keys")


def layer_outputs(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.each(QUANTIZE):
        if operator_of(source(each.tensor, {"BatchNormalization"})) in CONVOLUTIONS:
            after = {node.op_type for node, _ in readers(each.node.outputs[0], {DEQUANTIZE})}
            if blocked := sorted(after & {*ACTIVATIONS, "BatchNormalization"}):
                yield Violation("blocked-fusion", each.name, f"before {blocked[0]}")


def logits(model: QuantizedModel) -> Iterator[Violation]:
    for each in model.each(DEQUANTIZE):
        if not each.is_constant and softmax_after(each.node.outputs[0], model.constant):
            yield Violation("quantized-logits", each.name)


def residuals(model: QuantizedModel) -> Iterator[Violation]:
    for node in model.nodes:
        if found := residual(node, model.constant, TARGET):
            convolution, skip = found
            if model.feeding(convolution.inputs[0]) and not model.feeding(node.inputs[skip]):
                yield Violation("float-skip", title(node))
        elif _is_sum_of_activations(node, model):
            quantizers = [*filter(None, map(model.feeding, node.inputs))]
            if feeds_layer_norm(node.outputs[0]):
                yield from (Violation("quantized-residual", each.name) for each in quantizers)
            elif len(quantizers) == 2 and any(_ends_branch(each.tensor) for each in quantizers):
                yield Violation("blocked-fusion/add", title(node))


def shared_scales(model: QuantizedModel) -> Iterator[Violation]:
    seen: dict[ir.Value, float] = {}
    for each in model.each(QUANTIZE):
        if not each.is_constant and each.scale is not None and each.scale.size == 1:
            scale = float(each.scale.item())
            if seen.setdefault(each.tensor, scale) != scale and scale > 0:
                yield Violation(
                    "unshared-scale", each.name, f"{seen[each.tensor]:.4g} and {scale:.4g}"
                )


def model_outputs(model: QuantizedModel) -> Iterator[Violation]:
    for value in model.model.graph.outputs:
        if (found := model.feeding(value)) and found.node.op_type == DEQUANTIZE:
            yield Violation("quantized-output", str(value.name))


def _is_weight_only(model: QuantizedModel, layer: ir.Node) -> bool:
    """Weights of four bits are meant to meet float activations."""
    weight = model.feeding(layer.inputs[1])
    return bool(weight and weight.code_type and weight.code_type.bitwidth == 4)


def _is_sum_of_activations(node: ir.Node, model: QuantizedModel) -> bool:
    return node.op_type == "Add" and model.constant.isdisjoint(node.inputs)


def _ends_branch(value: ir.Value) -> bool:
    is_result = operator_of(source(value, {"BatchNormalization"})) in CONVOLUTIONS
    return is_result and only_reader(value) is not None
