"""Kinds of ONNX operators."""

# These multiply and add, so a narrow type pays there.
CONVOLUTIONS = {"Conv", "ConvTranspose"}
LAYERS = {*CONVOLUTIONS, "Gemm", "MatMul"}
# These only move their input's values.
SHAPE_OPS = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Tile"}
ACTIVATIONS = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Elu", "Selu", "Gelu", "Mish", "Swish"),
    *("HardSwish", "HardSigmoid", "Sigmoid", "Tanh"),
}
# No output of these is above 1 in magnitude.
BOUNDED = {"Softmax", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Sin", "Cos"}
RANDOM = ("Random", "Bernoulli", "Multinomial")  # prefixes

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
