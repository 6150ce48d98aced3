"""ONNX Runtime on a CPU."""

from trueport.int8.targets.base import Target

TARGET = Target(
    name="onnxruntime",
    title="ONNX Runtime",
    advice="Time it where it will run: no speed was measured.",
    is_symmetric=False,
    takes_fp16=False,
    runs_here=True,
    layers={"Conv", "Gemm", "MatMul"},
    longest_attention=512,
    epilogue={"Relu", "Clip"},
    commuting={"MaxPool"},
    can_saturate=True,
    shrinks_tables=True,
    quantized_outputs={"Conv", "Add"},
)
