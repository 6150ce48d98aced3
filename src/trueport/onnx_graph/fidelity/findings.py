"""From scores to findings: how each output fares, and where the error first grows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import onnx_ir as ir

from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity.scores import EXACT, Score
from trueport.onnx_graph.traversal import operands, operator_of, running_order
from trueport.report.pictures import Profile, TensorProfile
from trueport.report.text import beside, counted

_GOOD_COSINE, _GOOD_AGREEMENT = 0.99, 0.9
# INT8 leaves a tensor 30 to 40 dB at best, so a drop counts from there.
_SOUND, _SMALL_DROP, _STEEP_DROP, _MOST_PLACES = 35.0, 1.0, 6.0, 5


class _Drop(NamedTuple):
    value: ir.Value
    before: float  # the least ratio of any tensor that it comes from
    after: float

    @property
    def size(self) -> float:
        return min(self.before, _SOUND) - self.after


def of_output(name: str, score: Score, samples: int, bounds: Mapping[str, float]) -> Diagnostic:
    """`bounds` has the least cosine or agreement that was asked for."""
    measures: dict[str, float] = {"samples": samples}
    if score.cosine is not None:
        measures.update(cosine=score.cosine, least_cosine=score.least_cosine, snr_db=score.decibels)
    if score.agreement is not None:
        measures["agreement"] = score.agreement
    unmet = [
        f"; {beside(measures[measure], least)} is below --min-{measure} {least:g}"
        for measure, least in bounds.items()
        if measures.get(measure, least) < least
    ]
    if score.cosine is None:
        is_low = measures.get("agreement", 1) < _GOOD_AGREEMENT
    else:
        is_low = score.cosine < _GOOD_COSINE
    if unmet or score.broken:
        kind = "low-fidelity/unmet"
    elif score.reshaped or (is_low and not bounds):
        kind = "low-fidelity"
    else:
        kind = "fidelity"
    message = _described(score, samples) + "".join(unmet)
    return CODES.one(kind, name, message, measures, [name])


def of_tensors(model: ir.Model, scores: Mapping[str, Score], is_poor: bool) -> Iterator[Diagnostic]:
    decibels = _decibels(scores)
    drops = list(_drops(model, decibels))
    # Poor outputs may come of many small drops, and then the largest of those are the news.
    steepest = max((each.size for each in drops), default=0)
    least = min(_STEEP_DROP, steepest / 2) if is_poor else _STEEP_DROP
    drops = [each for each in drops if each.size >= least]
    worst = sorted(drops[1:], key=lambda each: -each.size)[: _MOST_PLACES - 1]
    for value, before, after in drops[:1] + [each for each in drops if each in worst]:
        start = f"from {before:.0f} " if before < EXACT else ""
        place = f"this output of {operator}" if (operator := operator_of(value)) else "this input"
        message = f"signal to noise falls {start}to {after:.0f} dB in {place}"
        measures = {"snr_db": after, "snr_db_before": before}
        kind = "error-growth" if is_poor else "error-growth/harmless"
        yield CODES.one(kind, value.name, message, measures)
    if decibels:
        name = min(decibels, key=decibels.__getitem__)
        message = f"{decibels[name]:.0f} dB, the least of {counted(len(decibels), 'common tensor')}"
        yield CODES.one("signal-to-noise", name, message, decibels)


def profile(model: ir.Model, scores: Mapping[str, Score]) -> Profile:
    decibels, names = _decibels(scores), (str(value.name) for value in running_order(model))
    tensors = (TensorProfile(name=n, snr_db=decibels[n]) for n in names if n in decibels)
    return Profile(order="model", tensors=tuple(tensors))


def _decibels(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: round(each.decibels, 2) for name, each in scores.items() if each.signal}


def _described(score: Score, samples: int) -> str:
    parts = []
    if score.cosine is not None:
        parts.append(f"cosine {score.cosine:.4f}, signal to noise {score.decibels:.1f} dB")
    if score.agreement is not None:
        parts.append(f"{'top-1 ' if parts else ''}agreement {score.agreement:.1%}")
    text = f"{', '.join(parts) or 'nothing to compare'} over {counted(samples, 'sample')}"
    if score.cosine is not None and samples > 1:
        text += f"; the least cosine is {score.least_cosine:.4f}, for {score.least_sample}"
    if score.reshaped:
        text += f"; its shape differs for {counted(score.reshaped, 'sample')}, which are left out"
    return text + (f"; NaN or infinity for {score.broken}" if score.broken else "")


def _drops(model: ir.Model, decibels: Mapping[str, float]) -> Iterator[_Drop]:
    """The tensors that are worse than every tensor before them, in running order."""
    least: dict[ir.Value, float] = {}
    for value in (*model.graph.inputs, *(each for node in model.graph for each in node.outputs)):
        sources = operands(node) if (node := value.producer()) else []
        before = min((least.get(each, EXACT) for each in sources), default=EXACT)
        drop = _Drop(value, before, decibels.get(str(value.name), EXACT))
        least[value] = min(before, drop.after)
        # Below 0 dB the signal is gone, so what comes after is no news.
        if drop.size >= _SMALL_DROP and before > 0:
            yield drop
