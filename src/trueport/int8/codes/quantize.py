"""The findings of `quantize`."""

from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

QUANTIZE = {
    "float-layer": Code(
        "warning",
        "Layers stay in float, for [this reason](int8-qdq.md#what-stays-in-float), or with "
        "`--data` for their sensitivity. A note for most reasons.",
    ),
    "float-layer/missing": Code(
        "warning",
        why="An input has no range, so the layer stays in float.",
        fix="Unless that is meant, calibrate this model again.",
    ),
    "float-layer/unusable": Code(
        "warning",
        why="Nothing can be quantized with such a scale, so the layer stays in float.",
        fix="Run `int8 audit` on the ranges.",
    ),
    "float-layer/softmax": Code(
        "warning",
        why="The range would cut off the largest probabilities, so the layer stays in float.",
        fix="For INT8, calibrate with --method minmax.",
    ),
    "float-layer/unmeasured": Code(
        "warning",
        why="An input has no range: it was empty, huge or not finite, or the recipe lacks it.",
        fix="Run `int8 calibrate` to see what the model computes there.",
    ),
    "float-layer/long-attention": Code(
        "note", why=f"TensorRT fuses INT8 attention up to {TARGET.longest_attention} keys."
    ),
    "float-layer/inner": Code("note", why="No range covers the inside of an If or a Loop."),
    "float-layer/constant": Code("note", why="Both inputs are constant, so it is computed once."),
    "float-layer/type": Code("note", why="Only FP32 and FP16 layers are quantized."),
    "float-layer/excluded": Code("note", why="Left in float as asked."),
    "float-layer/sensitive": Code("note", why="For their cost, these would lose the most in INT8."),
    "float-layer/no-kernel": Code("note", why="ONNX Runtime has no integer ConvTranspose to fuse."),
    "target-missed/share": Code(
        "error",
        why="The other layers are excluded, or cannot be INT8. The model is written all the same.",
        fix="Ask for less, or see why each is in float.",
    ),
    "few-samples": Code(
        "warning",
        "Under 16 samples calibrated.",
        why="Ranges from so few may not hold for other data, and the fidelity is a rough figure.",
        fix="Give 32 samples or more.",
    ),
    "rough-ranking": Code(
        "note",
        "An operator has no gradient rule, or its rule failed, so the sensitivity of the layers "
        "before it is an estimate.",
        why="The sensitivity of the layers before these is an estimate. Fidelity is still "
        "measured.",
    ),
    "saturating-weights": Code(
        "warning",
        "Two neighbouring int8 weights of these layers sum to more than 128. Also in `compare`.",
        why="There ONNX Runtime clips the sum of two products to 16 bits, so the model can be less "
        "accurate than on other processors.",
        fix="Quantize with --data and --target onnxruntime, whose weights are safe everywhere.",
    ),
    "float-table": Code(
        "note",
        "An embedding table was not shrunk.",
        why="In INT8 it would lose too much, it is excluded, or a layer in float shares it.",
    ),
    "written": Code("note", "What was written."),
    "written/recipe": Code("note", fix="Edit it if you like, and replay it with --recipe."),
}

CODES = GraphCodes(QUANTIZE)
