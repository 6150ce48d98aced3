"""The findings of `lint`."""

from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

_SYMMETRIC = "Quantize symmetrically to int8. In ONNX Runtime: QInt8 and ActivationSymmetric."
_AXIS = "Give the axis of the output channels: 0 for Conv, 1 for MatMul and ConvTranspose."
_DROP = "Remove these pairs."

LINT = {
    "integer-operator": Code(
        "error",
        "QLinearConv, MatMulInteger, DynamicQuantizeLinear or the like.",
        why="TensorRT has no such operators. It takes QuantizeLinear and DequantizeLinear only.",
        fix="Quantize statically, in the Q/DQ format.",
    ),
    "zero-point": Code(
        "error",
        "It is not 0, not constant, or not as large as the scale.",
        why="TensorRT refuses a zero point that is not 0, except on DLA.",
        fix=_SYMMETRIC,
    ),
    "zero-point/computed": Code(
        "error", why="TensorRT needs a constant zero point.", fix=_SYMMETRIC
    ),
    "zero-point/size": Code(
        "error", why="TensorRT needs a zero point for each scale.", fix="Write as many."
    ),
    "int32-bias": Code(
        "error",
        "A DQ of int32.",
        why="TensorRT refuses a DequantizeLinear of int32.",
        fix="Leave biases in float. In ONNX Runtime: QuantizeBias=False.",
    ),
    "bad-scale": Code(
        "error",
        "It is not positive and finite, or has no static shape.",
        why="TensorRT needs every scale to be positive and finite.",
        fix="Leave this tensor in float, or give a dead channel any positive scale.",
    ),
    "bad-scale/shape": Code(
        "error", why="TensorRT needs a scale of static shape.", fix="Store it as a constant."
    ),
    "per-channel-activation": Code(
        "error",
        "An activation has several scales.",
        why="TensorRT takes a scale for each channel on weights only.",
        fix="Give each activation one scale.",
    ),
    "wrong-axis": Code(
        "error",
        "A weight's axis is missing, has another size, or is not that of the output channels. For "
        "Gemm that is 0 with `transB`, and else 1.",
        why="TensorRT scales a weight along its output channels only.",
        fix=_AXIS,
    ),
    "wrong-axis/count": Code(
        "error", why="There must be one scale for each entry of the axis.", fix=_AXIS
    ),
    "wrong-axis/absent": Code(
        "error", why="With no axis, ONNX means 1 and TensorRT's parser 0.", fix=_AXIS
    ),
    "unsupported-type": Code(
        "error",
        "Codes of a type that TensorRT lacks, such as int16.",
        why="TensorRT has int8, int4, FP8 E4M3 and FP4 only.",
        fix="Use int8.",
    ),
    "scale-type": Code(
        "error",
        "A 16-bit scale on a tensor of another type. A warning for an FP32 scale on a 16-bit "
        "tensor.",
        why="A 16-bit scale must have the type of the tensor that it quantizes.",
        fix="Cast the scale.",
    ),
    "scale-type/wide": Code(
        "warning",
        why="A DQ gives its scale's type, so the layer after it runs as FP32 or is refused.",
        fix="Cast the scale to the tensor's type, with opset 19 or later.",
    ),
    "low-opset": Code(
        "error",
        "The opset predates the form that is used.",
        why="The model is not valid ONNX.",
        fix="Export it with a later opset.",
    ),
    "unsigned-codes": Code(
        "warning",
        "A uint8 zero point, or none. TensorRT reads both as int8.",
        why="TensorRT turns uint8 into int8, so the upper half of each range is clipped.",
        fix=_SYMMETRIC,
    ),
    "unsigned-codes/absent": Code(
        "warning",
        why="With no zero point, ONNX means uint8 and TensorRT int8, so they compute other values.",
        fix="Write a zero point of type int8.",
    ),
    "computed-scale": Code(
        "warning",
        "The scale is not a constant.",
        why="The scale is computed at run time, so it cannot be checked. TensorRT may refuse it.",
        fix="Store it as a constant.",
    ),
    "quantized-bias": Code(
        "warning",
        "A bias has a pair.",
        why="TensorRT adds a float bias inside the fused layer.",
        fix=_DROP,
    ),
    "unequal-pair": Code(
        "warning",
        "A Q and its DQ have different scales.",
        why="Its Q and DQ differ in scale, which rescales it.",
        fix="Share one.",
    ),
    "half-quantized": Code(
        "warning",
        "Only one factor of a layer has a pair.",
        why="With one factor in float, a layer gets the error of INT8 and not its speed.",
        fix="Quantize both or neither.",
    ),
    "blocked-fusion": Code(
        "warning",
        "A pair parts a convolution from its norm, activation or residual Add.",
        why="A pair after a convolution keeps its normalisation or activation from fusing with it.",
        fix=_DROP,
    ),
    "blocked-fusion/add": Code(
        "warning",
        why="With a pair on the convolution's side too, the Add cannot join the convolution.",
        fix="Quantize the skip input only.",
    ),
    "quantized-logits": Code(
        "warning",
        "A pair before a softmax.",
        why="Softmax magnifies the rounding of its input, and the pair keeps attention from "
        "fusing.",
        fix=_DROP,
    ),
    "quantized-residual": Code(
        "warning",
        "A pair on an Add that feeds a layer norm.",
        why="A transformer's residual stream has outliers, so INT8 there ruins its accuracy.",
        fix=_DROP,
    ),
    "long-attention": Code(
        "warning",
        f"INT8 attention over more than {TARGET.longest_attention} keys.",
        why=f"TensorRT fuses INT8 attention up to {TARGET.longest_attention} keys, so this is "
        "likely slower than FP16.",
        fix=_DROP,
    ),
    "unshared-scale": Code(
        "warning",
        "Readers of one tensor use different scales.",
        why="TensorRT fuses a tensor's quantization into its producer only if there is one scale.",
        fix="Give all readers of a tensor the same scale.",
    ),
    "quantized-output": Code(
        "warning",
        "A pair on an output of the model.",
        why="A pair on an output fuses with nothing, and costs accuracy.",
        fix=_DROP,
    ),
    "float-layer": Code(
        "note", "A layer has no pair.", why="Neither factor is quantized, so these run in float."
    ),
    "float-skip": Code(
        "note",
        "The skip input of an INT8 block has no pair.",
        why="With a float skip input the block's result is float, which is slower.",
    ),
    "int8-weights": Code(
        "note",
        "Weights are stored as int8. TensorRT 8 asks for float.",
        why="Current releases take these. TensorRT 8 asks for float weights.",
    ),
}

CODES = GraphCodes(LINT)
