"""Outputs of the model whose step is too coarse, and outputs of a softmax that are clipped."""

import re
from collections.abc import Iterator, Sequence

from trueport.int8.audits import names
from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.ranges import ABSURD_ABOVE, CLIPPED_SOFTMAX
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.text import counted, figure, listed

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


def clipped_softmax(context: Context) -> Iterator[Diagnostic]:
    entries = [each for each in context.unblamed if _is_clipped(context, each)]
    if entries:
        ends = min(each.amax for each in entries), max(each.amax for each in entries)
        shown = (f"{end:.2g}" if end < 0.01 else f"{end:.2f}" for end in ends)
        reach = " to ".join(dict.fromkeys(shown))
        message = f"{counted(len(entries), 'softmax output')} clipped to {reach}"
        message += f": {_patterns(entries)}" if len(entries) > 1 else ""
        yield context.blame("clipped-softmax", entries, message)


def _is_clipped(context: Context, entry: Entry) -> bool:
    if entry.operator != "Softmax" or entry.amax >= CLIPPED_SOFTMAX:
        return False
    seen = context.measured.get(entry.name)
    return entry.amax < seen.peak / 2 if seen else context.cache.is_clipped


def _patterns(entries: Sequence[Entry]) -> str:
    """Names that differ only in numbers, as one."""
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for entry in entries:
        parts = re.split(r"(\d+)", entry.name)
        groups.setdefault(tuple(parts[::2]), []).append(parts)
    patterns = [
        "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*group, strict=True))
        + (f" ({len(group)})" if len(group) > 1 else "")
        for group in groups.values()
    ]
    return listed(patterns, 3)
