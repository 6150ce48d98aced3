"""Scales that nothing can be quantized with, and ranges that FP16 cannot hold."""

import math
from collections.abc import Iterator

from trueport.int8.audits import names
from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW, FP16_MAX, SMALLEST_FULL_RANGE
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.operators import ACTIVATIONS, LAYERS
from trueport.report.text import detailed, figure

_MAIN_PATH = {*LAYERS, *ACTIVATIONS, "Softmax", "BatchNormalization", "LayerNormalization"}
_FP16_SMALLEST_NORMAL = 2.0**-14
_HEADROOM = 4  # a range is often clipped, and other data goes further


def unusable(context: Context) -> Iterator[Diagnostic]:
    """A constant of zeros loses nothing, and TensorRT writes such scales for masks too."""
    constants = [each for each in context.cache.entries.values() if each.kind == "constant"]
    groups: dict[str, list[Entry]] = {}
    for entry in (*context.unblamed, *(each for each in constants if each.amax > ABSURD_ABOVE)):
        if code := _code(entry.amax):
            kind = code if _is_on_main_path(context, entry) else f"{code}/aside"
            kind = "mask-constant" if entry.kind == "constant" else kind
            groups.setdefault(kind, []).append(entry)
    for kind, entries in groups.items():
        message = detailed({each.name: f"range {figure(each.amax)}" for each in entries})
        if entries[0] in context.inputs and not entries[0].amax:
            message = f"the calibrator was fed zeros: {message}"
        if any(0 < each.amax < SMALLEST_FULL_RANGE for each in entries):
            message += "; a line may have lost some of its eight digits"
        yield context.blame(kind, entries, message)


def fp16(context: Context) -> Iterator[Diagnostic]:
    """This names a tensor that is an outlier too, since its fix is another."""
    constants = [each for each in context.cache.entries.values() if each.kind == "constant"]
    large = [each for each in context.cache.inheritors if each.amax > FP16_MAX / _HEADROOM]
    large = [each for each in large if not names.counts(each.name)]
    large += [each for each in constants if each.amax > FP16_MAX]
    large = sorted((each for each in large if each.amax <= ABSURD_ABOVE), key=lambda e: -e.amax)
    small = [each for each in context.unblamed if each.amax < _FP16_SMALLEST_NORMAL]
    for kind, entries in (("fp16-overflow", large), ("fp16-underflow", small)):
        if entries:
            message = detailed({each.name: f"range {figure(each.amax)}" for each in entries})
            yield context.blame(kind, entries, message)


def _code(amax: float) -> str | None:
    if amax in (0, math.inf):
        return "infinite-scale" if amax else "zero-scale"
    return None if ABSURD_BELOW <= amax <= ABSURD_ABOVE else "absurd-scale"


def _is_on_main_path(context: Context, entry: Entry) -> bool:
    if entry.kind == "constant":
        return False
    if entry.operator in _MAIN_PATH or (not entry.operator and entry in context.inputs[:1]):
        return True
    if not (resolved := context.resolved):
        return False
    values = (resolved.values[each] for each in (entry, *context.cache.inheritors[entry]))
    return any(node.op_type in LAYERS for value in values for node in value.consumers())
