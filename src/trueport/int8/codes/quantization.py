"""The findings of `quantize` and `compare`."""

from trueport.int8.codes.base import Kinds

_LOOK = "Run `int8 audit` on the ranges, and pass --exclude for the layers where the error grows."

KINDS: Kinds = {
    "float-layer/missing": (
        "warning",
        "An input has no range, so the layer stays in float.",
        "Unless that is meant, calibrate this model again.",
    ),
    "float-layer/unusable": (
        "warning",
        "Nothing can be quantized with such a scale, so the layer stays in float.",
        "Run `int8 audit` on the ranges.",
    ),
    "float-layer/softmax": (
        "warning",
        "The range would cut off the largest probabilities, so the layer stays in float.",
        "For INT8, calibrate with --method minmax.",
    ),
    "float-layer/long-attention": ("note", "TensorRT fuses INT8 attention up to 512 keys.", None),
    "float-layer/inner": ("note", "No range covers the inside of an If or a Loop.", None),
    "float-layer/constant": ("note", "Both inputs are constant, so it is computed once.", None),
    "float-layer/type": ("note", "Only FP32 and FP16 layers are quantized.", None),
    "float-layer/excluded": ("note", "Left in float as asked.", None),
    "written/model": (
        "note",
        None,
        "Check it with `int8 compare`. Give TensorRT this model, and no cache beside it.",
    ),
    "unshared-scale/merged": ("warning", "A cache has one scale for each tensor.", None),
    "fidelity": ("note", None, None),
    "low-fidelity": ("warning", "A risk: the model's accuracy may have fallen.", _LOOK),
    "low-fidelity/unmet": ("error", None, _LOOK),
    "error-growth": ("warning", None, None),
    "error-growth/harmless": ("note", None, None),
}
