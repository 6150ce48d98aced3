"""What the input's range says about the preprocessing that the calibrator used."""

from collections.abc import Iterator

from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.codes.audit import CODES
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.text import figure

_NOISE = 1.0082973  # the scale 3c02140b, times 127
# The least and largest range that each gives, after any clipping.
_FINGERPRINTS = {
    (0.9, 1.01): "pixels / 255, or -1 to 1; ImageNet normalisation gives 2.64",
    (2.0, 2.7): "ImageNet's mean and deviation; pixels / 255 alone give 1.0",
    (120, 132): "pixels less 127.5, or as int8",
    (145, 155): "pixels less ImageNet's mean, as in Caffe",
    (230, 256): "raw pixels, with no / 255",
}
# Entropy clips an input a little, and a doubled histogram can end above the peak.
_LEAST, _MOST = 0.6, 1.5


def preprocessing(context: Context) -> Iterator[Diagnostic]:
    if context.preprocess and not context.inputs:
        message = "--preprocess was not checked: no entry is known to be the model's input"
        yield CODES.one("input-range/unknown", context.cache.path, message)
    for position, entry in enumerate(context.inputs):
        if not ABSURD_BELOW <= entry.amax <= ABSURD_ABOVE:
            continue
        fitting = (text for (low, high), text in _FINGERPRINTS.items() if low <= entry.amax <= high)
        meaning = next(fitting, "")
        message = f"the input has range {_shown(entry.amax)}"
        if contradiction := _contradiction(context, entry, is_first=not position):
            message += f" ({meaning.partition(';')[0]})" if meaning else ""
            message += f", but {contradiction}"
            yield context.blame("wrong-preprocessing", [entry], message)
        elif abs(entry.amax / _NOISE - 1) < 1e-6:
            message = f"the input has range {entry.amax:.4f}, which uniform noise gives"
            yield context.blame("noise-calibration", [entry], message)
        elif meaning and not context.preprocess and entry.name not in context.measured:
            yield context.blame("input-range", [entry], f"{message}: {meaning}")


def _contradiction(context: Context, entry: Entry, is_first: bool) -> str | None:
    if seen := context.measured.get(entry.name):
        # Data can have outliers that a sound range leaves out, or be too little to fill it.
        is_small = entry.amax < _LEAST * seen.best_range and seen.clipped_share > 0.01
        limit = context.preprocess.peak if context.preprocess else 2 * seen.peak
        is_off = is_small or entry.amax > _MOST * max(limit, seen.peak)
        return f"this data reaches {_shown(seen.peak)}" if is_off else None
    preprocess = context.preprocess
    if not preprocess or not _takes_images(context, entry, is_first):
        return None
    is_off = not _LEAST * preprocess.peak <= entry.amax <= _MOST * preprocess.peak
    return f"--preprocess {preprocess.preset} gives {_shown(preprocess.peak)}" if is_off else None


def _takes_images(context: Context, entry: Entry, is_first: bool) -> bool:
    shape = context.resolved.values[entry].shape if context.resolved else None
    return is_first if shape is None else len(shape) == 4


def _shown(amax: float) -> str:
    return f"{amax:.2f}" if 0.1 <= amax < 10 else figure(amax)
