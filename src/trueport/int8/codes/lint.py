"""The findings of `lint`."""

from trueport.int8.codes.base import Kinds

_SYMMETRIC = "Quantize symmetrically to int8. In ONNX Runtime: QInt8 and ActivationSymmetric."
_AXIS = "Give the axis of the output channels: 0 for Conv, 1 for MatMul and ConvTranspose."
_DROP = "Remove these pairs."

KINDS: Kinds = {
    "integer-operator": (
        "error",
        "TensorRT has no such operators. It takes QuantizeLinear and DequantizeLinear only.",
        "Quantize statically, in the Q/DQ format.",
    ),
    "zero-point": (
        "error",
        "TensorRT refuses a zero point that is not 0, except on DLA.",
        _SYMMETRIC,
    ),
    "zero-point/computed": ("error", "TensorRT needs a constant zero point.", _SYMMETRIC),
    "zero-point/size": ("error", "TensorRT needs a zero point for each scale.", "Write as many."),
    "unsigned-codes": (
        "warning",
        "TensorRT turns uint8 into int8, so the upper half of each range is clipped.",
        _SYMMETRIC,
    ),
    "unsigned-codes/absent": (
        "warning",
        "With no zero point, ONNX means uint8 and TensorRT int8, so they compute other values.",
        "Write a zero point of type int8.",
    ),
    "int32-bias": (
        "error",
        "TensorRT refuses a DequantizeLinear of int32.",
        "Leave biases in float. In ONNX Runtime: QuantizeBias=False.",
    ),
    "quantized-bias": ("warning", "TensorRT adds a float bias inside the fused layer.", _DROP),
    "bad-scale": (
        "error",
        "TensorRT needs every scale to be positive and finite.",
        "Leave this tensor in float, or give a dead channel any positive scale.",
    ),
    "bad-scale/shape": (
        "error",
        "TensorRT needs a scale of static shape.",
        "Store it as a constant.",
    ),
    "computed-scale": (
        "warning",
        "The scale is computed at run time, so it cannot be checked. TensorRT may refuse it.",
        "Store it as a constant.",
    ),
    "per-channel-activation": (
        "error",
        "TensorRT takes a scale for each channel on weights only.",
        "Give each activation one scale.",
    ),
    "wrong-axis": ("error", "TensorRT scales a weight along its output channels only.", _AXIS),
    "wrong-axis/count": ("error", "There must be one scale for each entry of the axis.", _AXIS),
    "wrong-axis/absent": ("error", "With no axis, ONNX means 1 and TensorRT's parser 0.", _AXIS),
    "unsupported-type": ("error", "TensorRT has int8, int4, FP8 E4M3 and FP4 only.", "Use int8."),
    "scale-type": (
        "error",
        "A 16-bit scale must have the type of the tensor that it quantizes.",
        "Cast the scale.",
    ),
    "scale-type/wide": (
        "warning",
        "A DQ gives its scale's type, so the layer after it runs as FP32 or is refused.",
        "Cast the scale to the tensor's type, with opset 19 or later.",
    ),
    "low-opset": ("error", "The model is not valid ONNX.", "Export it with a later opset."),
    "unequal-pair": ("warning", "Its Q and DQ differ in scale, which rescales it.", "Share one."),
    "half-quantized": (
        "warning",
        "With one factor in float, a layer gets the error of INT8 and not its speed.",
        "Quantize both or neither.",
    ),
    "float-layer/found": ("note", "Neither factor is quantized, so these run in float.", None),
    "long-attention": (
        "warning",
        "TensorRT fuses INT8 attention up to 512 keys, so this is likely slower than FP16.",
        _DROP,
    ),
    "blocked-fusion": (
        "warning",
        "A pair after a convolution keeps its normalisation or activation from fusing with it.",
        _DROP,
    ),
    "blocked-fusion/add": (
        "warning",
        "With a pair on the convolution's side too, the Add cannot join the convolution.",
        "Quantize the skip input only.",
    ),
    "quantized-logits": (
        "warning",
        "Softmax magnifies the rounding of its input, and the pair keeps attention from fusing.",
        _DROP,
    ),
    "quantized-residual": (
        "warning",
        "A transformer's residual stream has outliers, so INT8 there ruins its accuracy.",
        _DROP,
    ),
    "float-skip": (
        "note",
        "With a float skip input the block's result is float, which is slower.",
        None,
    ),
    "unshared-scale": (
        "warning",
        "TensorRT fuses a tensor's quantization into its producer only if there is one scale.",
        "Give all readers of a tensor the same scale.",
    ),
    "quantized-output": (
        "warning",
        "A pair on an output fuses with nothing, and costs accuracy.",
        _DROP,
    ),
    "int8-weights": (
        "note",
        "Current releases take these. TensorRT 8 asks for float weights.",
        None,
    ),
}
