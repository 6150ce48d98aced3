"""Every result and every written argument has the reference's shape, dtype and values."""

import math

from trueport.check.compare import Discrepancy
from trueport.check.probes.arrangements import arrangements
from trueport.check.standards import Standard
from trueport.check.trial import Trial
from trueport.tensors.host import differing, is_inexact, widen

_FEW = 16  # elements, which may all be near zero by chance
_ROUGH = 0.2


def examine(trial: Trial) -> None:
    if trial.is_explained:
        return
    trial.has_judged = True
    if discrepancy := trial.discrepancy:
        code = "wrong-metadata" if discrepancy.wrong is None else "wrong-values"
        trial.blame(code, discrepancy.message + _remark(trial, discrepancy), discrepancy)
    elif trial.standard.name == "default":
        _doubt_the_reference(trial)
        for oracle, when in arrangements(trial):
            if discrepancy := trial.compare(trial.call(oracle, when=when)):
                trial.blame_variation("wrong-values", when, discrepancy)
                return
    elif (doubt := trial.compare(trial.first, Standard())) and doubt.wrong is not None:
        message = f"{trial.standard.name} passes it, but by trueport's standard {doubt.message}"
        trial.report("loose-standard", message, "warning", doubt)


def _doubt_the_reference(trial: Trial) -> None:
    """A kernel may err as much as the reference does, which is no test if that is a great deal."""
    oracle = trial.oracle
    for key, _ in list(oracle.accepted):
        plain = oracle.outputs[key]
        if not is_inexact(plain) or plain.numel() < _FEW or oracle.freedom.is_random(key):
            continue
        defined = ~oracle.freedom.undefined(key)
        plain, precise = (widen(each)[defined] for each in (plain, oracle.precision.precise(key)))
        if (off := float((plain - precise).norm() / plain.norm())) > _ROUGH and off < math.inf:
            message = f"the reference is {off:.0%} off its own fp64 run in {oracle.label(key)}"
            trial.report("rough-reference", f"{message}, so a kernel may be too", "warning")


def _remark(trial: Trial, discrepancy: Discrepancy) -> str:
    key, wrong = discrepancy.key, discrepancy.wrong
    if wrong is None:
        return ""
    if trial.standard.name != "default" and not trial.compare(trial.first, Standard()):
        return "; rounding explains this, and --standard default passes it"
    if _is_off_by_one(trial, discrepancy):
        return ", each by 1. If they are rounded floats, --standard stand_quantize allows that"
    if key and key.is_operand and key.position not in trial.oracle.reshaped:
        changed = differing(trial.first.outputs[key], trial.oracle.inputs[key.position])
        return "" if changed[wrong].any() else "; the old values are still there"
    return ""


def _is_off_by_one(trial: Trial, found: Discrepancy) -> bool:
    if found.actual is None or found.expected is None or is_inexact(found.actual):
        return False
    apart = (widen(found.actual) - widen(found.expected)).abs()
    is_rare = 0 < apart.mean() < 0.01
    return bool(is_rare and apart.max() == 1 and any(map(is_inexact, trial.oracle.inputs)))
