"""A call that was seen in a program is also right in the layout that it had there."""

from dataclasses import replace

from trueport.check.probes.layout import reported_as_slight
from trueport.check.trial import Trial


def examine(trial: Trial) -> None:
    plan, oracle = trial.plan, trial.oracle
    unusual = [
        f"{operand.name} {geometry}"
        for operand, tensor, geometry in zip(
            plan.operands, oracle.inputs, plan.geometries, strict=False
        )
        if geometry and not geometry.is_plain(tensor.shape)
    ]
    if not unusual or not trial.is_right(trial.first) or oracle.trace.reads_layout:
        return
    when = f"as recorded, with {' and '.join(unusual[:2])}"
    call = trial.call(oracle, replace(trial.setup, as_recorded=True), when)
    if call.error:
        trial.report("unsupported", f"refuses to run {when}", "warning", cause="recorded")
    elif (found := trial.compare(call)) and not reported_as_slight(trial, when, found):
        trial.blame_variation("layout-dependent", when, found)
