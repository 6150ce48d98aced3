"""The rules of an audit, the likeliest cause of lost accuracy first.

A tensor that one rule has blamed is not named by later ones, so each cause is told once.
"""

from collections.abc import Callable, Iterable

from trueport.int8.audits.context import Context
from trueport.onnx_graph.diagnostics import Diagnostic

Rule = Callable[[Context], Iterable[Diagnostic]]


def rules(has_model: bool) -> list[Rule]:
    from trueport.int8.audits.rules import extremes, inputs, outliers, outputs, softmax

    if not has_model:
        return [
            *(inputs.preprocessing, extremes.unusable, softmax.clipped),
            *(outputs.coarse, outliers.outliers, extremes.fp16),
        ]
    from trueport.int8.audits.rules import coverage, data, staleness, vanishing

    return [
        *(staleness.stale, inputs.preprocessing, extremes.unusable, softmax.clipped),
        *(vanishing.inputs, vanishing.constants, outputs.coarse, outliers.outliers),
        *(extremes.fp16, data.noisy, coverage.missing, coverage.resolved_names),
    ]
