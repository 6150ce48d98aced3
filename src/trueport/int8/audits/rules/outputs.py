"""Outputs whose INT8 step is too coarse for what they hold."""

import re
from collections.abc import Iterator

from trueport.int8.audits import names
from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.messages import figure

_BOXES = re.compile(r"(?i)(.*[_.])?(b?box(es)?|coords?|dets)([_.:]?\d+)?")
_SCORES = re.compile(r"(?i)(.*[_.])?(scores?|confs?|confidences?|prob(s|abilities))([_.:]?\d+)?")
_OUTPUT = re.compile(r"(?i)(outputs?|preds?|predictions|detections|logits)([_.:]?\d+)?")
_LARGEST_FRACTION = 16  # a range of boxes above this is in pixels
_COARSE_FRACTION, _COARSE_PIXELS, _COARSE_SCORE, _COARSE = 0.02, 8, 0.25, 1


def coarse(context: Context) -> Iterator[Diagnostic]:
    for entry in _outputs(context):
        if entry.name not in context.blamed and (effect := _effect(entry)):
            message = f"range {figure(entry.amax)}, so one step is {effect}"
            yield context.blame("coarse-output", [entry], message)


def _outputs(context: Context) -> list[Entry]:
    if resolved := context.resolved:
        return [*filter(None, map(resolved.entry, resolved.model.graph.outputs))]
    # People name a model's outputs, and exporters everything else.
    return [
        entry
        for entry in context.cache.entries.values()
        if entry.kind == "tensor"
        and "/" not in entry.name
        and entry not in context.inputs
        and any(each.fullmatch(entry.name) for each in (_BOXES, _SCORES, _OUTPUT))
    ]


def _effect(entry: Entry) -> str | None:
    step = entry.step
    if entry.amax > ABSURD_ABOVE:
        return None
    if _BOXES.fullmatch(entry.name) and entry.amax < _LARGEST_FRACTION:
        is_coarse, effect = step > _COARSE_FRACTION, f"{step:.0%} of the image, if that is 1 wide"
    elif _BOXES.fullmatch(entry.name):
        is_coarse, effect = step > _COARSE_PIXELS, f"{figure(step)} pixels"
    elif _SCORES.fullmatch(entry.name):
        is_coarse, effect = step > _COARSE_SCORE, f"{figure(step)} of a score"
    else:
        is_coarse = step > _COARSE and not names.counts(entry.name)
        effect = (
            f"{figure(step)}: if it holds scores beside its boxes, they all become 0 or one step"
        )
    return effect if is_coarse else None
