"""The findings of `half`, beside those that it shares with `int8`."""

from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

HALF = {
    "few-samples": Code(
        "warning",
        "Under 4 samples were measured.",
        why="Other data may reach further than the headroom allows.",
        fix="Give a dozen samples or more, with the longest and the loudest among them.",
    ),
    "written": Code("note", "What was written."),
}

CODES = GraphCodes(HALF)
