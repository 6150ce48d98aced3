"""The findings about data and fidelity, which are the same for every job."""

from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

_LOOK = "Keep the layers where the error grows in float, with --exclude."
_WRITTEN = "The best model that was found is written all the same."
_REPAIR = "Convert the float model with `trueport half`, which rescales it."

DATA = {
    "unreadable-image": Code(
        "warning", "These images were skipped.", why="The result rests on the other images alone."
    ),
    "dark-images": Code(
        "warning",
        "16-bit images whose upper bits are never set, as from a 12-bit sensor.",
        why="White is taken to be 65,535, so the model gets inputs that are far too small.",
        fix="Scale the images as production does, and pass them as arrays.",
    ),
    "ignored-data": Code("note", "These files or arrays were not used."),
    "filled-batch": Code("note", "Samples were repeated to fill a fixed batch."),
}

FIDELITY = {
    "target-met": Code("note", "The fidelity of the written model reaches its target."),
    "target-missed": Code(
        "error",
        "The fidelity or the share that was asked for was not reached, a task's figure has "
        "collapsed, or the samples are all alike. A warning for the default target. The best model "
        "is written.",
        why=_WRITTEN,
    ),
    "target-missed/default": Code("warning", why=_WRITTEN),
    "alike-samples": Code(
        "warning",
        "The samples, or the float model's outputs for them, are all the same. An error in "
        "`compare` if a bound was asked for and there are several.",
        why="A model that ignores its input would score as well.",
        fix="Give samples that differ as real inputs do.",
    ),
    "fidelity": Code("note", "The measures of an output."),
    "low-fidelity": Code(
        "warning",
        "Its centred cosine is under 0.99, its task's figure is low, its size has changed, an "
        "integer output agrees under 90% of the time, or its shape differs. An error below a bound "
        "that was asked for, if a figure has collapsed, or for NaN or infinity.",
        why="A risk: the model's accuracy may have fallen.",
        fix=_LOOK,
    ),
    "low-fidelity/unmet": Code("error", fix=_LOOK),
    "error-growth": Code(
        "warning",
        "The signal-to-noise ratio falls at this tensor, so try `quantize --exclude` there. A note "
        "if the outputs are sound.",
    ),
    "error-growth/harmless": Code("note"),
    "overflow": Code(
        "error",
        "The first tensor of a 16-bit model that is infinite or NaN where the float model's is "
        "not. A warning if the outputs are sound.",
        why="ONNX Runtime on a CPU computes in FP32 and hides this. A GPU does not.",
        fix=_REPAIR,
    ),
    "overflow/harmless": Code(
        "warning", why="The outputs survived it, on these samples.", fix=_REPAIR
    ),
    "unknown-type": Code(
        "warning",
        "ONNX cannot tell the type of these tensors of a 16-bit model.",
        why="They were not rounded, so an overflow in them would go unseen.",
    ),
    "signal-to-noise": Code("note", "The figure of each tensor, in `measures`."),
}

FLOAT16 = {
    "clamped-mask": Code(
        "note",
        "A constant or an input that only switches places off was made small enough for the type.",
    ),
    "rescaled": Code(
        "note",
        "A tensor that would overflow or fade is stored divided by a power of two. The factor is "
        "folded into weights and norms where it can be.",
    ),
    "fp32-tensor": Code(
        "note",
        "Nodes stay in FP32, for the reason and the tensor that the message names. A warning for a "
        "branch that no sample took.",
    ),
    "fp32-tensor/overflow": Code("note", why="No one factor fits its large and its small values."),
    "fp32-tensor/underflow": Code("note", why="No one factor fits its small and its large values."),
    "fp32-tensor/constant": Code("note", why="Clamping it would change what the model gives."),
    "fp32-tensor/position": Code("note", why="FP16 counts to 2,048 exactly, and BF16 to 256."),
    "fp32-tensor/sum": Code("note", why="Small terms would be lost once the sum has grown."),
    "fp32-tensor/precision": Code("note", why="A small difference of large values matters here."),
    "fp32-tensor/operator": Code("note"),
    "fp32-tensor/excluded": Code("note"),
    "fp32-tensor/casts": Code("note", why="In 16 bits it would spare no cast."),
    "fp32-tensor/unreached": Code(
        "warning",
        why="Nothing is known of the values in that branch.",
        fix="Add samples that take it.",
    ),
}

CODES = GraphCodes(DATA | FIDELITY | FLOAT16)
