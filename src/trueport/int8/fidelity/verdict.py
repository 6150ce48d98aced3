"""From scores to findings: how each output fares, and where the error first grows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import onnx_ir as ir

from trueport.int8.fidelity.scores import EXACT, Score
from trueport.int8.findings import Concern, finding
from trueport.int8.graph.loading import operands
from trueport.int8.graph.walks import operator_of
from trueport.int8.wording import counted

_GOOD_COSINE, _GOOD_AGREEMENT = 0.99, 0.9
# INT8 leaves a tensor 30 to 40 dB at best, so a fall counts from there.
_SOUND, _SMALL_FALL, _STEEP_FALL, _MOST_PLACES = 35.0, 1.0, 6.0, 5


class Bounds(NamedTuple):
    cosine: float | None
    agreement: float | None


def of_output(name: str, score: Score, samples: int, bounds: Bounds) -> Concern:
    cosine, agreement = score.cosine, score.agreement
    parts, measures = [], dict[str, float]()
    if cosine is not None:
        parts.append(f"cosine {cosine:.4f}, signal to noise {score.decibels:.1f} dB")
        measures |= {"cosine": cosine, "least_cosine": score.least_cosine, "snr_db": score.decibels}
    if agreement is not None:
        parts.append(f"{'agreement' if cosine is None else 'top-1 agreement'} {agreement:.1%}")
        measures["agreement"] = agreement
    message = f"{', '.join(parts) or 'nothing to compare'} over {counted(samples, 'sample')}"
    if cosine is not None and samples > 1:
        message += f"; the least cosine is {score.least_cosine:.4f}, for {score.least_sample}"
    if score.reshaped:
        message += (
            f"; its shape differs for {counted(score.reshaped, 'sample')}, which are left out"
        )
    if score.broken:
        message += f"; NaN or infinity for {score.broken}"

    asked = zip(("--min-cosine", "--min-agreement"), (cosine, agreement), bounds, strict=True)
    unmet = [
        f"{flag} {least:g}"
        for flag, seen, least in asked
        if None not in (seen, least) and (seen or 0) < (least or 0)
    ]
    is_low = (
        agreement is not None and agreement < _GOOD_AGREEMENT
        if cosine is None
        else cosine < _GOOD_COSINE
    )
    if unmet or score.broken:
        kind, message = (
            "low-fidelity/unmet",
            message + (f"; below {' and '.join(unmet)}" if unmet else ""),
        )
    elif score.reshaped or (is_low and bounds == (None, None)):
        kind = "low-fidelity"
    else:
        kind = "fidelity"
    return finding(kind, name, message, measures=measures | {"samples": samples}), [name]


def of_tensors(model: ir.Model, scores: Mapping[str, Score], is_poor: bool) -> Iterator[Concern]:
    """The places where the ratio falls well below the least that any tensor before it has."""
    decibels = {name: each.decibels for name, each in scores.items() if each.signal}
    least: dict[ir.Value, float] = {}
    falls = []
    steps: list[tuple[ir.Value, list[ir.Value]]] = [(value, []) for value in model.graph.inputs]
    for value, sources in steps + [
        (v, operands(node)) for node in model.graph for v in node.outputs
    ]:
        before = min((least.get(each, EXACT) for each in sources), default=EXACT)
        here = decibels.get(str(value.name), EXACT)
        least[value] = min(before, here)
        # Below 0 dB the signal is gone, so what comes after is no news.
        if (fall := min(before, _SOUND) - here) >= _SMALL_FALL and before > 0:
            falls.append((fall, value, before, here))
    # Poor outputs may come of many small falls, and then the largest of those are the news.
    steepest = max((each[0] for each in falls), default=0)
    least_fall = min(_STEEP_FALL, steepest / 2) if is_poor else _STEEP_FALL
    falls = [each for each in falls if each[0] >= least_fall]
    worst = sorted(falls[1:], key=lambda each: -each[0])[: _MOST_PLACES - 1]
    for _, value, before, here in falls[:1] + [each for each in falls if each in worst]:
        start = f"from {before:.0f} " if before < EXACT else ""
        place = f"this output of {operator}" if (operator := operator_of(value)) else "this input"
        message = f"signal to noise falls {start}to {here:.0f} dB in {place}"
        measures = {"snr_db": here, "snr_db_before": before}
        kind = "error-growth" if is_poor else "error-growth/harmless"
        yield finding(kind, value.name, message, measures=measures), ()
    if decibels:
        name = min(decibels, key=decibels.__getitem__)
        message = f"{decibels[name]:.0f} dB, the least of {counted(len(decibels), 'common tensor')}"
        yield (
            finding(
                "signal-to-noise",
                name,
                message,
                measures={n: round(v, 2) for n, v in decibels.items()},
            ),
            (),
        )
