"""The findings about data and fidelity, which are the same for every job."""

from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

_LOOK = "Run `int8 audit` on the ranges, and pass --exclude for the layers where the error grows."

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
    "fidelity": Code("note", "The measures of an output."),
    "low-fidelity": Code(
        "warning",
        "Its cosine is under 0.99, an integer output agrees under 90% of the time, or its shape "
        "differs. An error below a bound that was asked for, or for NaN or infinity.",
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
    "signal-to-noise": Code("note", "The figure of each tensor, in `measures`."),
}

CODES = GraphCodes(DATA | FIDELITY)
