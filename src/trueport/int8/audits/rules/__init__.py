"""The table of an audit's rules, the likeliest cause of lost accuracy first.

A tensor that one rule has blamed is not named by later ones, so each cause is told once. A rule
that needs a model or data yields nothing without them, and imports what reads a graph late.
"""

from collections.abc import Callable, Iterable

from trueport.int8.audits.context import Context
from trueport.int8.audits.rules import data, extremes, inputs, matching, outliers, outputs, rounding
from trueport.onnx_graph.diagnostics import Diagnostic

RULES: tuple[Callable[[Context], Iterable[Diagnostic]], ...] = (
    matching.stale,
    inputs.preprocessing,
    extremes.unusable,
    outputs.clipped_softmax,
    rounding.inputs,
    rounding.constants,
    outputs.coarse,
    outliers.outliers,
    extremes.fp16,
    data.noisy,
    matching.missing,
    matching.resolved_names,
)
