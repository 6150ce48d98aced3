"""Kinds of ONNX operators."""

# These multiply and add, so a narrow type pays there.
CONVOLUTIONS = {"Conv", "ConvTranspose"}
LAYERS = {*CONVOLUTIONS, "Gemm", "MatMul"}
# These only move their input's values.
SHAPE_OPS = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Tile"}
# These pick or copy values, and so round nothing.
MOVING = {
    *SHAPE_OPS,
    *("Concat", "Split", "Slice", "Expand", "Where", "Trilu", "Pad", "Compress", "Dropout"),
    *("Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth"),
}
COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
NORMS = {f"{kind}Normalization" for kind in ("Layer", "RMS", "Batch", "Instance", "Group")}
ACTIVATIONS = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Elu", "Selu", "Gelu", "Mish", "Swish"),
    *("HardSwish", "HardSigmoid", "Sigmoid", "Tanh"),
}
# No output of these is above 1 in magnitude.
BOUNDED = {"Softmax", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Sin", "Cos"}
RANDOM = ("Random", "Bernoulli", "Multinomial")  # prefixes

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
