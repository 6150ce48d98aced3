"""From scores to findings: how each output fares, and where the error first grows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity.comparison import Comparison
from trueport.onnx_graph.fidelity.judge import Judge, Output
from trueport.onnx_graph.fidelity.scores import EXACT, Score
from trueport.onnx_graph.fidelity.tasks import Task
from trueport.onnx_graph.traversal import module_of, operands, operator_of, running_order
from trueport.report.pictures import Profile, TensorProfile
from trueport.report.text import beside, counted, figure

_GOOD_COSINE, _GOOD_AGREEMENT, _RUINED, _ENOUGH = 0.99, 0.9, 0.5, 8
# INT8 leaves a tensor 30 to 40 dB at best, so a drop counts from there.
_SOUND, _SMALL_DROP, _STEEP_DROP, _MOST_PLACES = 35.0, 1.0, 6.0, 5


class _Drop(NamedTuple):
    value: ir.Value
    before: float  # the least ratio of any tensor that it comes from
    after: float

    @property
    def size(self) -> float:
        return min(self.before, _SOUND) - self.after


def of_outputs(judge: Judge, bounds: Mapping[str, float] | None) -> Iterator[Diagnostic]:
    """`bounds` has the least cosine, agreement or score that was asked for.

    With None they only tell, since a goal judges.
    """
    for name, output in judge.outputs.items():
        tasks = [task for task in judge.tasks if name in task.outputs and task.figure()]
        yield _of_output(name, output, tasks, judge, bounds)
    if judge.are_alike:
        message = "there is only one sample"
        if judge.samples > 1:
            message = f"the float model gives the same for all {counted(judge.samples, 'sample')}"
        severity = "error" if bounds and judge.samples > 1 else "warning"
        subjects = list(judge.outputs)
        yield CODES.one("alike-samples", "the data", message, None, subjects, severity=severity)


def of_goal(
    judge: Judge,
    goal: float,
    is_default: bool,
    samples: str,
    fix: str,
    ending: str = "",
    **measures: float,
) -> Diagnostic:
    """`samples` tells which were judged."""
    found, worse = judge.figure(), judge.collapsed
    target = f"the {'default ' * is_default}target of {goal:g}"
    if judge.are_alike:
        verdict = f"which are all alike, and so say nothing of {target}"
    elif worse and found.value >= goal:
        verdict = f"which misses {target}, since {worse.name} has collapsed"
    else:
        verdict = f"which {'meets' if found.value >= goal else 'misses'} {target}"
    name = found.name if judge.steering else "centred cosine"
    lead = "".join(
        f"{each}; " for each in judge.tasks[:1] if each is not judge.steering and str(each)
    )
    message = (
        f"{lead}{name} {_shown(found.value, goal)} (standard error {found.standard_error:.2g}) "
        f"on {samples}, {verdict}{ending}"
    )
    measures |= {"score": found.value, "standard_error": found.standard_error, "target": goal}
    measures |= {"samples": judge.samples}
    if found.value >= goal and not (worse or judge.are_alike):
        return CODES.one("target-met", found.name, message, measures, [found.name])
    kind = "target-missed/default" if is_default else "target-missed"
    return CODES.one(kind, found.name, message, measures, [found.name], fix=fix)


def _of_output(
    name: str, output: Output, tasks: list[Task], judge: Judge, bounds: Mapping[str, float] | None
) -> Diagnostic:
    score, measures = output.score, dict[str, float](samples=judge.samples)
    judged: dict[str, float] = {}
    if score.cosine is not None and output.cosine is not None:
        measures.update(cosine=score.cosine, least_cosine=score.least_cosine, snr_db=score.decibels)
        measures["centred_cosine"] = output.cosine
        judged["cosine"] = min(score.cosine, output.cosine)
    if score.agreement is not None:
        measures["agreement"] = score.agreement
    for task in tasks:
        measures |= task.measures()
    if "agreement" in measures:
        judged["agreement"] = measures["agreement"]
    if judge.steering in tasks or (not judge.steering and "cosine" in judged):
        judged["score"] = judge.figure().value if judge.steering else judged["cosine"]
    unmet = [
        f"; {beside(judged[measure], least)} is below --min-{measure} {least:g}"
        for measure, least in (bounds or {}).items()
        if judged.get(measure, least) < least
    ]
    figures = [(found.value, task) for task in tasks if (found := task.figure())]
    is_collapsed = any(value < task.collapse for value, task in figures)
    is_low = judged.get("cosine", 1) < _GOOD_COSINE and not any(task.steers for task in tasks)
    is_low |= score.cosine is None and judged.get("agreement", 1) < _GOOD_AGREEMENT
    is_low |= any(
        task.steers and value < min(task.goal, _GOOD_AGREEMENT) for value, task in figures
    )
    # A few samples may flip by chance.
    ruins = [value for value, task in figures if judge.samples >= _ENOUGH and value < task.collapse]
    is_ruined = min([judged.get("cosine", 1), *ruins]) < _RUINED
    if score.broken or unmet or (bounds is not None and is_ruined) or (bounds and is_collapsed):
        kind = "low-fidelity/unmet"
    elif score.reshaped or (bounds == {} and (is_low or is_collapsed)):
        kind = "low-fidelity"
    else:
        kind = "fidelity"
    message = _described(output, tasks, judge.samples) + "".join(unmet)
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


def of_narrow_types(comparison: Comparison, is_poor: bool) -> Iterator[Diagnostic]:
    if (first := comparison.first_overflow()) and (narrow := comparison.narrow):
        name, place, sample = first
        message = f"{place} is the first tensor that is infinite or NaN, for {sample}"
        known = comparison.magnitudes.get(name)
        if known and known.peak > narrow.largest:
            message += f": in FP32 it reaches {figure(known.peak)}"
            message += f", and {narrow} ends at {figure(narrow.largest)}"
        measures = {"peak": known.peak} if known else None
        yield CODES.one(
            "overflow" if is_poor else "overflow/harmless", name, message, measures, [name]
        )
    yield from CODES.listing("unknown-type", comparison.untyped, "not rounded:")


def _decibels(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: round(each.decibels, 2) for name, each in scores.items() if each.signal}


def _shown(value: float, bound: float = 1.0) -> str:
    """With enough digits that it looks neither perfect nor on the bound's other side."""
    return max(beside(value, bound), beside(min(value, 1 - 1e-7), 1) if value < 1 else "", key=len)


def _described(output: Output, tasks: list[Task], samples: int) -> str:
    score, parts = output.score, [str(task) for task in tasks]
    if worst := output.worst:
        parts.append(f"centred cosine {_shown(worst.cosine)} {worst.title}".strip())
    if score.cosine is not None:
        parts.append(f"cosine {score.cosine:.4f}, signal to noise {score.decibels:.1f} dB")
    elif score.agreement is not None:
        parts.append(f"agreement {score.agreement:.1%}")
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
