"""Whether a cache was made from this very model, and how much of it the cache covers.

Numbered names still match after a new export, but other tensors. The scale of a constant needs no
data, so it can be worked out again.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueport.int8.audits import names
from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.codes.audit import CODES
from trueport.int8.ranges import ABSURD_BELOW, FP16_MAX
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.operators import BOUNDED, SHAPE_OPS
from trueport.report.text import counted, detailed, figure, listed

if TYPE_CHECKING:
    from trueport.int8.audits.resolved import ResolvedCache

_BINS, _FEWEST_BINS = 2048, 128
_UNCLIPPED = (_BINS + 0.5) / _BINS
_FP16_ROUNDING = 2.0**-10  # so that a cache still fits its model in FP16


def stale(context: Context) -> list[Diagnostic]:
    if not (resolved := context.resolved):
        return []
    return _foreign_names(resolved) or _other_weights(resolved) or _misfits(resolved)


def missing(context: Context) -> Iterator[Diagnostic]:
    if not (resolved := context.resolved):
        return
    from trueport.onnx_graph.layers import factors, layers_of

    layers = layers_of(resolved.model)
    gaps = [
        [
            str(v.name)
            for v in factors(layer)
            if v not in resolved.constant and not resolved.entry(v)
        ]
        for layer in layers
    ]
    tensors = [*dict.fromkeys(name for gap in gaps for name in gap)]
    message = (
        f"{sum(map(bool, gaps)):,} of {counted(len(layers), 'layer')} lack a scale for an input"
    )
    yield from CODES.about("missing-scale", tensors, f"{message}: {listed(tensors, 3)}")


def resolved_names(context: Context) -> Iterator[Diagnostic]:
    if not context.resolved:
        return
    everything = context.cache.entries.values()
    entries = [each for each in everything if not names.BROADCAST.fullmatch(each.name)]
    unknown = [each.name for each in entries if each.kind == "unknown"]
    known, broadcasts = len(entries) - len(unknown), len(everything) - len(entries)
    message = f"resolved {known:,} of {counted(len(entries), 'name')}"
    message += f", besides {counted(broadcasts, 'broadcast')}" if broadcasts else ""
    message += f"; not in the model: {listed(unknown, 3)}" if unknown else ""
    measures = {"names": len(entries), "resolved": known, "broadcasts": broadcasts}
    measures |= Counter(each.kind for each in entries)
    yield CODES.one("resolved-names", context.cache.path, message, measures, unknown)


def fits(amax: float, peak: float) -> bool:
    """Whether a calibrator can give this range to a constant with this largest magnitude."""
    if not ABSURD_BELOW < peak < FP16_MAX:  # zeros, and masks that a parser may clamp
        return amax <= ABSURD_BELOW * 2 if peak <= ABSURD_BELOW else amax >= FP16_MAX / 17
    if 1 - _FP16_ROUNDING <= amax / peak <= _UNCLIPPED + _FP16_ROUNDING:
        return True
    # Entropy keeps a whole number of bins and a half, however it chose them.
    kept = amax / peak * _BINS - 0.5
    return _FEWEST_BINS - 1 < kept < _BINS and abs(kept - round(kept)) < 2e-3


def _foreign_names(resolved: "ResolvedCache") -> list[Diagnostic]:
    named = [each for each in resolved.cache.entries.values() if each.kind != "internal"]
    unknown = [each.name for each in named if each.kind == "unknown"]
    if 2 * len(unknown) <= len(named):
        return []
    message = f"{len(unknown):,} of {counted(len(named), 'name')} are not in the model"
    return CODES.about("stale-cache", unknown, f"{message}: {listed(unknown, 3)}")


def _other_weights(resolved: "ResolvedCache") -> list[Diagnostic]:
    peaks = {e: peak for e, peak in resolved.peaks.items() if e.name != resolved.values[e].name}
    wrong = [entry for entry, peak in peaks.items() if not _fits_entry(resolved, entry, peak)]
    if not wrong:
        return []
    wrong.sort(key=lambda each: -abs(each.amax - peaks[each]) / (each.amax + peaks[each]))
    first = wrong[0]
    message = (
        f"the model's weights are not the cache's: {len(wrong):,} of {len(peaks):,} constants "
        f"differ; this one has range {figure(first.amax)} but reaches {figure(peaks[first])}"
    )
    if moved := _true_owner(resolved, wrong):
        message += f"; the names have shifted: {moved[0].name} has the scale of {moved[1]}"
    # One clipped constant among many that fit could be a rule of TensorRT's that is not known.
    is_lone = len(wrong) == 1 and len(peaks) > 4 and peaks[first] / 16 < first.amax < peaks[first]
    kind = "stale-cache/suspected" if is_lone else "stale-cache"
    return CODES.about(kind, [each.name for each in wrong], message)


def _fits_entry(resolved: "ResolvedCache", entry: Entry, peak: float) -> bool:
    """A model that was cast to FP16 has moved the grid of bins, so only the bounds remain."""
    dtype = resolved.values[entry].dtype
    return fits(entry.amax, peak) or bool(
        dtype and dtype.itemsize == 2 and peak / 16 < entry.amax < peak
    )


def _true_owner(resolved: "ResolvedCache", wrong: list[Entry]) -> tuple[Entry, str] | None:
    """An entry with the exact scale of another constant, if more have than chance would give."""
    owners = sorted(
        (peak, str(resolved.values[each].name)) for each, peak in resolved.peaks.items()
    )
    found = []
    for entry in wrong:
        for peak in (entry.amax, entry.amax / _UNCLIPPED):
            place = bisect_left(owners, (peak * (1 - 3e-7), ""))
            if place < len(owners) and 0 < owners[place][0] <= peak * (1 + 3e-7):
                found.append((entry, owners[place][1]))
    return found[0] if len(found) > len(wrong) // 20 else None


def _misfits(resolved: "ResolvedCache") -> list[Diagnostic]:
    """With no constant to go by: ranges that the operators of these names cannot have."""
    from trueport.onnx_graph.traversal import source

    details = {}
    for entry, value in resolved.values.items():
        origin = resolved.entry(source(value)) if entry.operator in SHAPE_OPS else None
        if entry.kind != "tensor" or not ABSURD_BELOW < entry.amax < FP16_MAX:
            continue
        if entry.operator in BOUNDED and entry.amax > 2 * _UNCLIPPED:
            details[entry.name] = f"a {entry.operator} with range {figure(entry.amax)}"
        elif origin and origin.kind == "tensor" and not 0.5 < origin.amax / entry.amax < 2:
            details[entry.name] = (
                f"a {entry.operator} from {figure(origin.amax)} to {figure(entry.amax)}"
            )
    numbered = [
        each.name
        for each in resolved.cache.entries.values()
        if each.kind == "unknown" and names.NUMBERED.fullmatch(each.name)
    ]
    if len(numbered) > max(1, len(resolved.values) // 10):
        details |= dict.fromkeys(numbered, "not in the model")
    message = f"the names may have shifted: {detailed(details)}"
    return CODES.about("stale-cache/suspected", list(details), message) if len(details) > 1 else []
