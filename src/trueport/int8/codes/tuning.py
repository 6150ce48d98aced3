"""The findings of `quantize --data` and `quantize --recipe`."""

from trueport.int8.codes.base import Kinds

_WRITTEN = "The best model that was found is written all the same."
_LOOSEN = "Lower --min-int8-share, give more data, or use --effort standard if this was fast."

KINDS: Kinds = {
    "target-met": ("note", None, None),
    "target-missed": ("error", _WRITTEN, _LOOSEN),
    "target-missed/default": ("warning", _WRITTEN, f"If that is too little: {_LOOSEN.lower()}"),
    "target-missed/share": (
        "error",
        "The other layers are excluded, or cannot be INT8. The model is written all the same.",
        "Ask for less, or see why each is in float.",
    ),
    "float-layer/sensitive": ("note", "For their cost, these would lose the most in INT8.", None),
    "float-layer/no-kernel": ("note", "ONNX Runtime has no integer ConvTranspose to fuse.", None),
    "float-layer/unmeasured": (
        "warning",
        "An input has no range: it was empty, huge or not finite, or the recipe lacks it.",
        "Run `int8 calibrate` to see what the model computes there.",
    ),
    "fp32-tensor": ("note", "Their values are too large or too small for FP16.", None),
    "few-samples/tuning": (
        "warning",
        "Ranges from so few may not hold for other data, and the fidelity is a rough figure.",
        "Give 32 samples or more.",
    ),
    "rough-ranking": (
        "note",
        "The sensitivity of the layers before these is an estimate. Fidelity is still measured.",
        None,
    ),
    "written/recipe": ("note", None, "Edit it if you like, and replay it with --recipe."),
    "written/onnxruntime": ("note", None, "Time it where it will run: no speed was measured."),
}
