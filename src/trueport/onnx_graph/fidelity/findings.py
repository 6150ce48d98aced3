"""The judge's verdicts as findings: how each output fares, and whether a goal is met."""

from collections.abc import Collection, Iterator, Mapping

from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.fidelity.output import RUINED, Output
from trueport.onnx_graph.fidelity.tasks import Classifier, Detection, LanguageModel, Own, Task
from trueport.report.text import beside, counted

_GOOD_COSINE, _GOOD_AGREEMENT = 0.99, 0.9
_FAILED, _LOW, _SOUND = "low-fidelity/unmet", "low-fidelity", "fidelity"
_ENOUGH = 8  # choices; fewer may flip by chance

Bounds = Mapping[str, float]  # the least cosine, agreement or score that was asked for


def of_outputs(judge: Judge, bounds: Bounds | None) -> Iterator[Diagnostic]:
    """If `bounds` is None they follow `of_goal`, which judges, and tell only what it has not."""
    yield from (_of_output(name, judge, bounds) for name in judge.outputs)
    if judge.are_alike:
        message = "only one sample was judged"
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
    target = f"the {'default ' * is_default}target of {goal:.10g}"
    verdict = f"which {'meets' if found.value >= goal else 'misses'} {target}"
    if judge.are_alike:
        verdict = f"which says nothing of {target}: "
        verdict += "they are all alike" if judge.samples > 1 else "one sample is too few"
    elif worse and found.value >= goal:
        verdict = f"which would meet {target}, but {worse.name} has collapsed"
    subject = found.name if judge.steering else "cosine"
    message = f"{found.name} {_shown(found.value, goal)}"
    if lead := _lead(judge):
        message = f"{', '.join(lead.phrases())}; {message}"
        subject = subject if judge.metric and not is_default else lead.outputs[0]
    if not judge.steering and len(judge.outputs) > 1:
        message += f" in {judge.weakest}"
    if found.standard_error:
        message += f" (standard error {found.standard_error:.2g})"
    message += f" on {samples}, {verdict}{ending}"
    measures |= {"score": found.value, "standard_error": found.standard_error, "target": goal}
    measures |= {"samples": judge.samples}
    if found.value >= goal and not (worse or judge.are_alike):
        return CODES.one("target-met", subject, message, measures, [subject])
    kind = "target-missed/default" if is_default else "target-missed"
    fix = "Give more samples, that differ as real inputs do." if judge.are_alike else fix
    return CODES.one(kind, subject, message, measures, [subject], fix=fix)


def judged_measures(name: str, judge: Judge) -> dict[str, float]:
    """What each bound means for this output."""
    output, tasks = judge.outputs[name], _tasks(name, judge)
    judged = {} if output.cosine is None else {"cosine": output.cosine}
    # Beside a head that chooses, it says nothing which entry of a cache or a box is the largest.
    choosers = [t for t in judge.tasks if isinstance(t, Classifier | LanguageModel | Detection)]
    chooses = not choosers or not output.are_numbers or any(each in choosers for each in tasks)
    if chooses and (agreement := _measures(output, tasks).get("agreement")) is not None:
        judged["agreement"] = agreement
    if not judge.steering and (figure := output.figure()):
        judged["score"] = figure.value
    elif any(task is judge.steering for task in tasks):
        judged["score"] = judge.figure().value
    return judged


def _lead(judge: Judge) -> Task | None:
    """The task that opens a goal's message, though the goal is a cosine."""
    lead = next(iter(judge.tasks), None)
    return lead if lead and lead.figure() and not judge.steering else None


def _tasks(name: str, judge: Judge) -> list[Task]:
    return [task for task in judge.tasks if task.outputs[0] == name and task.figure()]


def _of_output(name: str, judge: Judge, bounds: Bounds | None) -> Diagnostic:
    output, tasks, judged = judge.outputs[name], _tasks(name, judge), judged_measures(name, judge)
    bounded = {measure: least for measure, least in (bounds or {}).items() if measure in judged}
    unmet = [
        f"; {_shown(judged[measure], least)} is below --min-{measure} {least:.10g}"
        for measure, least in bounded.items()
        if judged[measure] < least
    ]
    kind = _LOW if output.score.reshaped else _SOUND
    if unmet or output.score.broken:
        kind = _FAILED
    elif bounds is not None:
        kinds = {kind, *_alarms(name, judge, bounded.keys(), bool(bounds))}
        kind = next(n for n in (_FAILED, _LOW, _SOUND) if n in kinds)
    told = _told(name, judge) if bounds is None else ()
    phrases = [each for each in _phrases(output, tasks) if not each.startswith(told)]
    message = _described(output, phrases) + "".join(unmet)
    return CODES.one(kind, name, message, _measures(output, tasks), [name])


def _alarms(name: str, judge: Judge, bounded: Collection[str], is_gate: bool) -> Iterator[str]:
    """For what no bound has ruled on. With `is_gate`, some bound was asked for."""
    output, tasks = judge.outputs[name], _tasks(name, judge)
    for task in tasks:
        figure = task.figure()
        is_ruled = ("score" in bounded and task is judge.steering) or (
            "agreement" in bounded and "agreement" in task.measures()
        )
        if not figure or is_ruled:
            continue
        if figure.value < task.collapse:
            is_sure = task.tally.total >= _ENOUGH or isinstance(task, Detection)
            yield _FAILED if is_sure and (is_gate or figure.value < RUINED) else _LOW
        elif task.steers and figure.value < _GOOD_AGREEMENT and not bounded:
            yield _LOW
    if isinstance(judge.steering, Own) and is_gate:  # its author knows which outputs count
        return
    if output.gain:
        yield _FAILED if is_gate else _LOW
    if output.cosine is None:
        if not bounded and (output.score.agreement or 0) < _GOOD_AGREEMENT and output.score.choices:
            yield _LOW
    elif "cosine" not in bounded and (judge.steering or "score" not in bounded):
        has_better = any(task.steers and name in task.outputs for task in judge.tasks)
        if output.cosine < RUINED:
            keeps_answers = any(each.tally.earned == each.tally.total for each in tasks)
            is_part = output.worst and output.worst.channels is not None
            yield _LOW if keeps_answers and not (is_gate or is_part) else _FAILED
        elif output.cosine < _GOOD_COSINE and not (bounded or has_better):
            yield _LOW


def _measures(output: Output, tasks: list[Task]) -> dict[str, float]:
    score, measures = output.score, dict[str, float](samples=output.samples)
    if score.cosine is not None:
        measures.update(cosine=score.cosine, least_cosine=score.least_cosine, snr_db=score.decibels)
    if worst := output.worst:
        measures["centred_cosine"] = worst.cosine
    if score.agreement is not None:
        measures["agreement"] = score.agreement
    for task in tasks:
        measures |= task.measures()
    return measures


def _told(name: str, judge: Judge) -> tuple[str, ...]:
    """How the phrases about this output start that the goal's message has."""
    judged = judge.steering.outputs[0] if judge.steering else judge.weakest
    is_part = (worst := judge.outputs[name].worst) and worst.title and not judge.steering
    told = [f"{judge.figure().name} "] if name == judged and not is_part else []
    lead = _lead(judge)
    return (*told, *(lead.phrases() if lead and lead.outputs[0] == name else ()))


def _phrases(output: Output, tasks: list[Task]) -> Iterator[str]:
    score = output.score
    if score.cosine is None and score.agreement is not None:
        yield f"agreement {score.agreement:.1%}"
    yield from (phrase for task in tasks for phrase in task.phrases())
    if worst := output.worst:
        yield f"centred cosine {_shown(worst.cosine)} {worst.title}".strip()
    if output.gain:
        yield f"{output.gain:.2g} times the float model's size"
    if score.cosine is not None:
        yield f"{'plain ' * bool(worst)}cosine {score.cosine:.4f}"
        yield f"signal to noise {score.decibels:.1f} dB"


def _described(output: Output, phrases: list[str]) -> str:
    score = output.score
    start = ", ".join(phrases) or ("judged" if output.figure() else "nothing to compare")
    text = f"{start} over {counted(output.samples, 'sample')}"
    if score.broken:
        text += f"; NaN or infinity for {score.broken}"
    elif score.samples > 1 and round(score.least_cosine, 4) < round(score.cosine or 0, 4):
        text += f"; the least cosine is {score.least_cosine:.4f}, for {score.least_sample}"
    if score.reshaped:
        text += f"; its shape differs for {counted(score.reshaped, 'sample')}, left out here"
    return text


def _shown(value: float, bound: float = 1.0) -> str:
    """With enough digits that it looks neither perfect nor on the bound's other side."""
    if abs(value) < 5e-5:
        return "0.0000"
    return max(beside(value, bound), beside(value, 1) if value < 1 - 1e-7 else "", key=len)
