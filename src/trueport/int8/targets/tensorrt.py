"""TensorRT."""

from trueport.int8.targets.base import Target
from trueport.onnx_graph.operators import ACTIVATIONS, LAYERS, SHAPE_OPS

TARGET = Target(
    name="tensorrt",
    title="TensorRT",
    advice="Check it with `int8 compare`. Give TensorRT this model, and no cache beside it.",
    is_symmetric=True,
    takes_fp16=True,
    runs_here=False,
    layers=LAYERS,
    longest_attention=512,
    epilogue={*ACTIVATIONS, "BatchNormalization", "Add", "Mul"},
    commuting={*SHAPE_OPS, "MaxPool", "Cast", "Slice", "Split"},
    quantizes_skips=True,
    pools={"AveragePool", "GlobalAveragePool"},
)

# What its parser takes, for `lint`. Each type of codes has the opset that brought it.
CODE_TYPES = {"INT8": 10, "UINT8": 10, "FLOAT8E4M3FN": 19, "INT4": 21, "FLOAT4E2M1": 23}
REFUSED_PREFIXES = ("QLinear", "QGemm", "QAttention", "DynamicQuantize", "MatMulNBits")

# What its calibration caches hold.
# trtexec and DeepStream take this label. It does not have to name the method that was used.
CACHE_LABEL = "EntropyCalibration2"
# These pick some of their input's values, and get its scale.
SCALE_KEEPING = {"MaxPool", "ReduceMax"}
# A constant that one of these takes after its first input becomes no tensor.
OWN_THEIR_WEIGHTS = {
    *("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization"),
    *("LayerNormalization", "Resize", "Upsample"),
}
