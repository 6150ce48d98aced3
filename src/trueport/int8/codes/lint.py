"""The findings of `lint`."""

from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

_SYMMETRIC = "Quantize symmetrically to int8. In ONNX Runtime: QInt8 and ActivationSymmetric."
_AXIS = "Give the axis of the output channels: 0 for Conv, 1 for MatMul and ConvTranspose."
_DROP = "Remove these pairs."
_BLOCKS = "Give the scale the tensor's shape, with one axis divided by the block size."
_SIZES = "Use blocks of 16 for NVFP4, and of 32 for MXFP8."
_PAD = "Pad the last axis to an even size, or leave this layer unquantized."

LINT = {
    "integer-operator": Code(
        "error",
        "QLinearConv, MatMulInteger, DynamicQuantizeLinear, MatMulNBits or the like.",
        why="TensorRT has no such operators. It takes QuantizeLinear and DequantizeLinear only.",
        fix="Quantize statically, in the Q/DQ format.",
    ),
    "unfinished-export": Code(
        "error",
        "TRT_FP4QDQ, or a DQ of float weights.",
        why="ModelOpt marks weights in this way as it exports, and packs them afterwards. "
        "TensorRT cannot build the marks.",
        fix="Export with ModelOpt's own function, or run its exporter for the format on this file.",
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
    "bad-scale/global": Code(
        "error",
        why="TensorRT 10.15 wants one stored number beside a dynamic Q to NVFP4, and none beside "
        "one to MXFP8.",
        fix="For NVFP4, store the tensor's largest magnitude divided by 6 * 448.",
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
        "error", why="With no axis, ONNX and TensorRT 10.15 mean 1, but 10.1 means 0.", fix=_AXIS
    ),
    "wrong-blocks": Code(
        "error",
        "The blocks do not fill one of the last two axes evenly, or have a size that the format "
        "lacks. A warning where the parser takes them and the builder may not.",
        why="TensorRT takes scales of the tensor's rank, with blocks along exactly one axis.",
        fix=_BLOCKS,
    ),
    "wrong-blocks/count": Code(
        "error",
        why="TensorRT needs whole blocks with one scale each. Unlike ONNX it has no short last "
        "block.",
        fix="Pad the axis to a multiple of the block size, and store a scale for each block.",
    ),
    "wrong-blocks/axis": Code(
        "error",
        why="TensorRT has blocks along the last axis, or the one before it, only.",
        fix="Reshape the tensor, or leave this layer unquantized.",
    ),
    "wrong-blocks/size": Code(
        "error", why="TensorRT 10.15 refuses a dynamic Q with blocks of this size.", fix=_SIZES
    ),
    "wrong-blocks/unusual": Code(
        "warning",
        why="TensorRT's parser takes these, but its manual has no such format.",
        fix=_SIZES,
    ),
    "wrong-blocks/type": Code(
        "warning",
        why="TensorRT's parser takes these, but its builder is known to take blocks only for "
        "INT4, NVFP4 and MXFP8.",
        fix="Use a scale for each channel, or one of those formats.",
    ),
    "wrong-blocks/stated": Code(
        "warning",
        why="The attributes contradict the scales. TensorRT's parser goes by the scales, and "
        "other runtimes by the attributes.",
        fix="Set axis and block_size to those of the scales.",
    ),
    "odd-size": Code(
        "error",
        "A tensor of four bits has an odd number of values, or in INT4 an odd last axis.",
        why="Two codes share a byte, so TensorRT needs an even number of them.",
        fix=_PAD,
    ),
    "odd-size/row": Code(
        "error",
        why="TensorRT 10.1 has no INT4 with an odd last axis. For 10.15 an even number of values "
        "is enough.",
        fix=_PAD,
    ),
    "type-mismatch": Code(
        "error",
        "A DQ is of another type than its codes, or `output_dtype` does not suit the node.",
        why="A DQ and its zero point must be of the type of the codes that it reads.",
        fix="Use one type for the Q, the DQ and the zero point.",
    ),
    "type-mismatch/output": Code(
        "error",
        why="TensorRT holds output_dtype against the zero point's type, even on a DQ. Without a "
        "zero point, a DQ must give FP32, FP16 or BF16.",
        fix="Leave out the zero point or output_dtype.",
    ),
    "unsupported-type": Code(
        "error",
        "Codes of a type that TensorRT lacks, such as int16.",
        why="TensorRT has int8, int4, FP8 E4M3 and FP4 only.",
        fix="Use one of those: signed integers, and for FP8 the type float8e4m3fn.",
    ),
    "scale-type": Code(
        "error",
        "A 16-bit scale on a tensor of another type. A warning for an FP32 scale on a 16-bit "
        "tensor. Or a stored scale that is not FP32, FP16 or BF16.",
        why="A 16-bit scale must have the type of the tensor that it quantizes.",
        fix="Cast the scale.",
    ),
    "scale-type/wide": Code(
        "warning",
        why="A DQ gives its scale's type, so the layer after it runs as FP32 or is refused.",
        fix="Cast the scale to the tensor's type, with opset 19 or later.",
    ),
    "scale-type/narrow": Code(
        "error",
        why="TensorRT 10.15 takes a stored scale in FP32, FP16 or BF16, and in uint8 only on its "
        "own MXFP8 operators.",
        fix="Put a DQ before an FP8 scale. For exponents, use TRT_MXFP8DequantizeLinear and uint8.",
    ),
    "scale-type/blocks": Code(
        "error",
        why="TensorRT 10.15 computes the scales of NVFP4's blocks in FP8 E4M3 only.",
        fix="Set scale_type to 17, or leave it out.",
    ),
    "low-opset": Code(
        "error",
        "The opset predates the form that is used.",
        why="The model is not valid ONNX.",
        fix="Export it with a later opset.",
    ),
    "unsigned-codes": Code(
        "warning",
        "A uint8 zero point, or none. TensorRT reads both as int8. An error for weights stored as "
        "uint8.",
        why="TensorRT turns uint8 into int8, so the upper half of each range is clipped.",
        fix=_SYMMETRIC,
    ),
    "unsigned-codes/absent": Code(
        "warning",
        why="With no zero point, ONNX means uint8 and TensorRT int8, so they compute other values.",
        fix="Write a zero point of type int8.",
    ),
    "unsigned-codes/stored": Code(
        "error", why="TensorRT refuses a DQ of uint8, except on DLA.", fix=_SYMMETRIC
    ),
    "int4-activation": Code(
        "warning",
        "An activation is quantized to INT4.",
        why="TensorRT has INT4 for weights only. Its parser takes this, but expect no engine.",
        fix="Leave the activation in float, or use FP8 or NVFP4.",
    ),
    "mixed-types": Code(
        "warning",
        "The two factors of a layer have different types, such as INT8 and FP8.",
        why="TensorRT multiplies codes of one type, so this layer runs in float or is refused.",
        fix="Give both factors one type. Beside INT4 weights, leave the activation in float.",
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
        why="With one factor in float, a layer gets the error of a narrow type, not its speed.",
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
        "An INT8 pair on an Add that feeds a layer norm.",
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
