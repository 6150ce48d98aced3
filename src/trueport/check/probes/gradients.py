"""Where the case asks for them, the gradients are the reference's, or finite differences."""

import re
from dataclasses import replace

from trueport.check.probes import differences, launches, values
from trueport.check.reference.answer import NOT_SAVED, RefusedError, lacks_support
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.backward import UNCONNECTED, Backward, UnconnectedError
from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.errors import describe, log_error
from trueport.report.model import Severity
from trueport.tensors.host import is_inexact, same_bytes, snapshot, widen
from trueport.tensors.layouts import LAYOUTS, Layout

_HAS_NONE = re.compile(f"NotImplementedError|not implemented|{UNCONNECTED}|{NOT_SAVED}")
# What comes down from a transpose or a slice is not dense.
_INCOMING = [each for each in LAYOUTS if each.name.startswith(("gapped", "transposed"))]
_ONE_VALUE = Layout("expanded from one value", lambda shape: [0] * len(shape))  # as from a sum


def examine(trial: Trial) -> None:
    backward = Backward(trial)
    if not backward.slots or not trial.can_vary():
        return
    if (oracle := _reference_gradients(trial, backward)) is None:
        return
    if not _same_path(trial):
        message = (
            "gradients were not compared: the kernel made other draws, or broke ties otherwise"
        )
        severity: Severity = "warning" if _are_asked_for(trial) else "note"
        trial.report("unsupported", message, cause="other path", severity=severity)
        return
    when, setup = "in the backward pass", trial.setup
    if not trial.problem.has_reference:  # an element that is never written would agree with itself
        when, setup = "when the backward pass is repeated", trial.poisoned(1)
    call = trial.call(oracle, setup, when)
    if call.error:
        if trial.is_brief or not launches.is_stopped(trial, call, f"{when}, "):
            _report_error(trial, call.error, backward.has_begun)
    elif launches.is_at_fault(trial, call, f"{when}, ") or not _is_right(trial, call, when):
        return
    elif not trial.problem.has_reference and (
        found := differences.first_wrong(trial, backward, oracle)
    ):
        _report_wrong(trial, found, "in the backward pass")
    elif not trial.is_brief:
        _vary_incoming(trial, oracle)


def _vary_incoming(trial: Trial, oracle: Oracle) -> None:
    incoming = range(len(trial.problem.operands), len(oracle.inputs))
    for layout in (*_INCOMING, _ONE_VALUE):
        slots = [slot for slot in incoming if layout.changes(oracle.inputs[slot].shape)]
        answer = _with_one_value(trial, oracle, slots) if slots and layout is _ONE_VALUE else oracle
        if not slots or not answer:
            continue
        when = f"in the backward pass, with the incoming gradient {layout.name}"
        call = trial.call(answer, replace(trial.setup, layouts=dict.fromkeys(slots, layout)), when)
        if call.error:
            message = f"refuses to run {when}: {describe(call.error)}"
            trial.report("unsupported", message, cause="layout")
        # Under equal values a gradient may be all rounding, which is no fault of the layout.
        elif (found := trial.compare(call)) and (
            answer is oracle or trial.is_right(trial.call(answer))
        ):
            _report_wrong(trial, found, when)
            return


def _with_one_value(trial: Trial, oracle: Oracle, slots: list[int]) -> Oracle | None:
    inputs = [
        snapshot(each.view(-1)[0].expand(each.shape)) if slot in slots else each
        for slot, each in enumerate(oracle.inputs)
    ]
    try:
        return trial.ask(oracle.problem, inputs)
    except RefusedError as error:
        log_error("an incoming gradient that the reference refuses", error)
        return None


def _is_right(trial: Trial, call: Call, when: str) -> bool:
    if found := trial.compare(call):
        _report_wrong(trial, values.with_checked_advice(trial, call.oracle, found), when)
    elif trial.problem.has_reference and (
        thinned := values.wrong_when_arranged(trial, call.oracle, trial.problem.precision)
    ):
        _report_wrong(trial, found := thinned[1], f"{when}, {thinned[0]}")
    return not found


def _report_wrong(trial: Trial, found: Discrepancy, when: str) -> None:
    # In a module for inference, the weights behind a kernel with no backward pass get none.
    is_missing = found.actual is not None and not widen(found.actual).any()
    cause = "weight" if is_missing and not _are_asked_for(trial) else ""
    message = f"{when}, {found.message}" + "; the kernel gives none, or zeros" * is_missing
    trial.report("wrong-gradient", message, found, cause)


def _report_error(trial: Trial, error: BaseException, in_backward: bool) -> None:
    where = "in the backward pass" if in_backward else "when its arguments require gradients"
    message = f"gradients were not compared: {where}, the kernel raised {describe(error)}"
    if is_unconnected := isinstance(error, UnconnectedError):
        message = f"gradients were not compared: {error}"
    if not _are_asked_for(trial):
        trial.report("unsupported", message, cause="gradients")
    elif trial.is_brief or lacks_support(error):
        trial.report("unsupported", message, cause="kernel")
        trial.is_incomplete = True
    elif is_unconnected:
        trial.report("wrong-gradient", f"there is no gradient: {error}")
    else:
        trial.report("crash", f"{where}, raised {describe(error)}", cause="gradients")


def _are_asked_for(trial: Trial) -> bool:
    """A module's weights require gradients even if it is never trained."""
    return any(each.needs_gradient and not each.is_weight for each in trial.problem.operands)


def _reference_gradients(trial: Trial, backward: Backward) -> Oracle | None:
    try:
        if backward.keys:
            return trial.ask(problem := backward.problem(), problem.arguments.tensors)
    except RefusedError as error:
        if not trial.problem.has_reference:
            _report_error(trial, error.__context__ or error, backward.has_begun)
            return None
        if _are_asked_for(trial) and not _HAS_NONE.search(str(error)):
            message = f"gradients were not compared: the reference's backward pass raised {error}"
            trial.report("unsupported", message, cause="gradients", severity="warning")
            return None
    message = "gradients were not compared: the reference has none"
    trial.report("unsupported", message, cause="gradients")
    return None


def _same_path(trial: Trial) -> bool:
    """Another random draw, or another choice among ties, has another gradient."""
    oracle, outputs = trial.oracle, trial.first.outputs
    differing = [key for key in outputs if not same_bytes(outputs[key], oracle.outputs[key])]
    return all(
        is_inexact(outputs[key]) and not oracle.nondeterminism.is_random(key) for key in differing
    )
