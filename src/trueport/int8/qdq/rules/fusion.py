"""Rules for where pairs stand, which decides what TensorRT can fuse and what accuracy is lost."""

from collections.abc import Iterator

import onnx_ir as ir

from trueport.int8.qdq.patterns import attention_length, feeds_layer_norm, residual, softmax_after
from trueport.int8.qdq.reading import QuantizedModel, Violation
from trueport.int8.targets.tensorrt import CODE_TYPES, TARGET
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.operators import ACTIVATIONS, CONVOLUTIONS, DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.traversal import only_reader, operator_of, readers, source, title

_FOUR_BITS = (ir.DataType.INT4, ir.DataType.UINT4, ir.DataType.FLOAT4E2M1)


def layer_inputs(model: QuantizedModel) -> Iterator[Violation]:
    for layer in layers_of(model.model):
        if layer.outputs[0] in model.constant:
            continue
        plain = [str(each.name) for each in factors(layer) if not model.feeding(each)]
        if len(plain) == 2:
            yield Violation("float-layer", title(layer))
        elif plain and not _is_weight_only(model, layer):
            yield Violation("half-quantized", title(layer), f"{plain[0]} has no Q/DQ")
        if not all(each and each.is_int8 for each in map(model.feeding, factors(layer))):
            continue
        length = attention_length(layer, model.shapes, model.constant) or 0
        if length > TARGET.longest_attention:
            yield Violation("long-attention", title(layer), f"{length:,} keys")


def factor_types(model: QuantizedModel) -> Iterator[Violation]:
    for layer in layers_of(model.model):
        found = filter(None, map(model.feeding, factors(layer)))
        kinds = [ir.DataType.INT8 if each.is_int8 else each.code_type for each in found]
        names = [kind.name.lower() for kind in kinds if kind and kind.name in CODE_TYPES]
        if len(set(names)) > 1:
            yield Violation("mixed-types", title(layer), " by ".join(names))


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
                names = (each.name for each in quantizers if each.is_int8)
                yield from (Violation("quantized-residual", name) for name in names)
            elif len(quantizers) == 2 and any(_ends_branch(each.tensor) for each in quantizers):
                yield Violation("blocked-fusion/add", title(node))


def shared_scales(model: QuantizedModel) -> Iterator[Violation]:
    seen: dict[tuple[ir.Value, ir.DataType | None], float] = {}
    for each in model.each(QUANTIZE):
        if each.is_constant or each.is_dynamic or each.scale is None or each.scale.size != 1:
            continue
        scale = float(each.scale.item())
        first = seen.setdefault((each.tensor, None if each.is_int8 else each.code_type), scale)
        if first != scale and scale > 0:
            yield Violation("unshared-scale", each.name, f"{first:.4g} and {scale:.4g}")


def model_outputs(model: QuantizedModel) -> Iterator[Violation]:
    for value in model.model.graph.outputs:
        if (found := model.feeding(value)) and found.node.op_type == DEQUANTIZE:
            yield Violation("quantized-output", str(value.name))


def _is_weight_only(model: QuantizedModel, layer: ir.Node) -> bool:
    """Weights of four bits, packed yet or not, are meant to meet float activations."""
    weights = (each for each in map(model.feeding, factors(layer)) if each and each.is_constant)
    return any(
        each.code_type in _FOUR_BITS or (each.is_blocked and not each.form.is_mx)
        for each in weights
    )


def _is_sum_of_activations(node: ir.Node, model: QuantizedModel) -> bool:
    return node.op_type == "Add" and model.constant.isdisjoint(node.inputs)


def _ends_branch(value: ir.Value) -> bool:
    is_result = operator_of(source(value, {"BatchNormalization"})) in CONVOLUTIONS
    return is_result and only_reader(value) is not None
