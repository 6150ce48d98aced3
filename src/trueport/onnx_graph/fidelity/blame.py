"""Findings about the tensors inside a model: where the error grows, and what overflows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity.comparison import Comparison
from trueport.onnx_graph.fidelity.scores import EXACT, Score
from trueport.onnx_graph.traversal import module_of, operands, operator_of, running_order
from trueport.report.pictures import Profile, TensorProfile
from trueport.report.text import counted, figure

# INT8 leaves a tensor 30 to 40 dB at best, so a drop counts from there.
_SOUND, _SMALL_DROP, _STEEP_DROP, _MOST_PLACES = 35.0, 1.0, 6.0, 5


class _Drop(NamedTuple):
    value: ir.Value
    before: float  # the least ratio of any tensor that it comes from
    after: float
    size: float


def explained(model: ir.Model, comparison: Comparison, found: list[Diagnostic]) -> list[Diagnostic]:
    """The findings about the outputs, between those about their causes."""
    poor = [each.finding.subject for each in found if each.finding.code == "low-fidelity"]
    overflows = list(_of_overflow(comparison, poor))
    tensors = list(_of_tensors(model, comparison.scores, bool(poor)))
    if overflows and poor:  # one cause, with one fix
        found = [each._replace(finding=replace(each.finding, fix=None)) for each in found]
        tensors = [each for each in tensors if each.finding.code != "error-growth"]
    untyped = CODES.listing("unknown-type", comparison.untyped, "not rounded:")
    return [*overflows, *found, *untyped, *tensors]


def _of_tensors(
    model: ir.Model, scores: Mapping[str, Score], is_poor: bool
) -> Iterator[Diagnostic]:
    decibels = _decibels(scores)
    # An offset or a large part can keep every ratio high, though an output is poor.
    sound = max(_SOUND, min(decibels.values(), default=0) + _STEEP_DROP) if is_poor else _SOUND
    drops = list(_drops(model, decibels, min(sound, EXACT)))
    # Poor outputs may come of many small drops, and then the largest of those are the news.
    steepest = max((each.size for each in drops), default=0)
    least = min(_STEEP_DROP, steepest / 2) if is_poor else _STEEP_DROP
    drops = [each for each in drops if each.size >= least]
    worst = sorted(drops[1:], key=lambda each: -each.size)[: _MOST_PLACES - 1]
    for value, before, after, _ in drops[:1] + [each for each in drops if each in worst]:
        start = f"from {before:.0f} " if before < EXACT else ""
        place = f"this output of {operator}" if (operator := operator_of(value)) else "this input"
        message = f"signal to noise falls {start}to {after:.0f} dB in {place}"
        message += f", in {module}" if (module := module_of(value.producer())) else ""
        measures = {"snr_db": after, "snr_db_before": before}
        kind = "error-growth" if is_poor else "error-growth/harmless"
        yield CODES.one(kind, value.name, message, measures)
    if decibels:
        name = min(decibels, key=decibels.__getitem__)
        message = f"{decibels[name]:.0f} dB, the least of {counted(len(decibels), 'common tensor')}"
        yield CODES.one("signal-to-noise", name, message, decibels)


def profile(model: ir.Model, comparison: Comparison) -> Profile:
    decibels, names = _decibels(comparison.scores), (str(v.name) for v in running_order(model))
    tensors = [TensorProfile(name=n, snr_db=decibels[n]) for n in names if n in decibels]
    if not comparison.narrow:
        return Profile(order="model", tensors=tuple(tensors))
    ranged = (
        replace(
            each, peak=known.peak, typical=known.typical, shift=shift or None, wide=not is_narrow
        )
        for each in tensors
        for known in [comparison.magnitudes[each.name]]
        for is_narrow, shift in [comparison.form_of(each.name)]
    )
    return Profile(order="model", tensors=tuple(ranged), narrow=comparison.narrow.range)


def _of_overflow(comparison: Comparison, poor: list[str]) -> Iterator[Diagnostic]:
    if (first := comparison.first_overflow()) and (narrow := comparison.narrow):
        name, place, sample, mask = first
        message = f"{place} is the first tensor that overflows or is NaN"
        known = comparison.magnitudes.get(name)
        if known and known.peak > narrow.largest:
            message += f": in FP32 it reaches {figure(known.peak)}"
            message += f", and {narrow} ends at {figure(narrow.largest)}"
        if mask:
            message += f"; before it, {mask} is infinite only where it is masked"
        measures = {"peak": known.peak} if known else None
        kind = "overflow" if poor else "overflow/harmless"
        yield CODES.one(kind, name, message, measures, poor, where=sample)


def _decibels(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: round(each.decibels, 2) for name, each in scores.items() if each.signal}


def _drops(model: ir.Model, decibels: Mapping[str, float], sound: float) -> Iterator[_Drop]:
    """The tensors that are worse than every tensor before them, in running order."""
    least: dict[ir.Value, float] = {}
    for value in (*model.graph.inputs, *(each for node in model.graph for each in node.outputs)):
        sources = operands(node) if (node := value.producer()) else []
        before = min((least.get(each, EXACT) for each in sources), default=EXACT)
        after = decibels.get(str(value.name), EXACT)
        drop = _Drop(value, before, after, min(before, sound) - after)
        least[value] = min(before, drop.after)
        # Below 0 dB the signal is gone, so what comes after is no news.
        if drop.size >= _SMALL_DROP and before > 0:
            yield drop
