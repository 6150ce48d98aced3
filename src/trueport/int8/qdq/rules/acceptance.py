"""Rules for the operators, types and opset that TensorRT's parser takes."""

from collections.abc import Iterator

import onnx_ir as ir

from trueport.int8.qdq.reading import QuantizedModel
from trueport.int8.qdq.rules.base import Breach
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.traversal import title

_TYPE = ir.DataType
# The types of codes that TensorRT has, and the opset that brought each.
_CODES = {_TYPE.INT8: 10, _TYPE.UINT8: 10, _TYPE.FLOAT8E4M3FN: 19, _TYPE.INT4: 21}
_CODES[_TYPE.FLOAT4E2M1] = 23
_INTEGER_OPERATORS = ("QLinear", "QGemm", "QAttention", "DynamicQuantize", "MatMulNBits")


def is_integer_operator(node: ir.Node) -> bool:
    return node.op_type.startswith(_INTEGER_OPERATORS) or "Integer" in node.op_type


def operators(model: QuantizedModel) -> Iterator[Breach]:
    for node in filter(is_integer_operator, model.nodes):
        yield Breach("integer-operator", title(node), node.op_type)


def biases(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.each(DEQUANTIZE):
        uses = each.node.outputs[0].uses()
        if each.code_type == _TYPE.INT32:
            yield Breach("int32-bias", each.name)
        elif any(
            index == 2 and node.op_type in ("Conv", "ConvTranspose", "Gemm") for node, index in uses
        ):
            yield Breach("quantized-bias", each.name)


def types(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.quantizers.values():
        if each.code_type and each.code_type not in (*_CODES, _TYPE.INT32):
            yield Breach("unsupported-type", each.name, each.code_type.name.lower())
        if each.node.op_type == QUANTIZE and each.scale is not None:
            tensor, scale = model.shapes.dtype(each.tensor), _TYPE.from_numpy(each.scale.dtype)
            if tensor and tensor != scale:
                kind = "scale-type/wide" if scale == _TYPE.FLOAT else "scale-type"
                yield Breach(kind, each.name, f"{scale.name} for {tensor.name}".lower())


def opsets(model: QuantizedModel) -> Iterator[Breach]:
    present = model.model.opset_imports.get("", 0)
    for node, each in model.quantizers.items():
        needs = {"Q/DQ": 10}
        if each.is_per_channel:
            needs["a scale for each channel"] = 13
        if each.scale is not None and each.scale.dtype.itemsize == 2:
            needs["a 16-bit scale"] = 19
        if each.code_type in _CODES:
            needs[each.code_type.name.lower()] = _CODES[each.code_type]
        what, needed = max(needs.items(), key=lambda need: need[1])
        if needed > present and not node.domain:
            yield Breach("low-opset", each.name, f"{what} needs {needed}, and it has {present}")


def stored_weights(model: QuantizedModel) -> Iterator[Breach]:
    for each in model.each(DEQUANTIZE):
        if each.tensor.is_initializer() and each.tensor.dtype == _TYPE.INT8:
            yield Breach("int8-weights", each.name)
