"""Choosing probes, and running them on a trial that has begun."""

from collections.abc import Callable, Sequence

from trueport.backends.base import Backend
from trueport.check.messages import Done
from trueport.check.oracle.reference import lacks_support
from trueport.check.probes import PROBES, recorded
from trueport.check.trial import Probe, Trial
from trueport.errors import InputError, describe


def choose_probes(names: Sequence[str] | None, backend: Backend) -> dict[str, Probe]:
    names = (backend.probes or tuple(PROBES)) if names is None else names
    if unknown := [name for name in names if name not in PROBES]:
        raise InputError(f"--probes: unknown name {unknown[0]!r}; choose from {', '.join(PROBES)}")
    return {name: probe for name, probe in PROBES.items() if name in names}


def run_probes(
    trial: Trial,
    is_second_try: bool = False,
    is_out_of_scope: Callable[[BaseException], bool] = lacks_support,
) -> Done:
    ran: list[str] = []
    if raised := trial.first.error:
        if is_out_of_scope(raised):
            message = f"skipped: the kernel is not implemented: {describe(raised)}"
            trial.report("unsupported", message, "warning", cause="kernel")
            return Done(skipped=True)
        trial.report("crash", f"raised {describe(raised)}", cause=type(raised).__name__)
    elif not is_second_try:
        if "layout" in trial.probes or not trial.backend.translates:
            recorded.examine(trial)
        for name, probe in trial.probes.items():
            trial.has_judged = bool(probe.watch)  # such a probe has seen the first call
            probe.examine(trial)
            ran += [name] * trial.has_judged
    elif trial.discrepancy:  # a second try only asks whether the first call is wrong, and why
        if "memory" in trial.probes:
            PROBES["memory"].examine(trial)
        PROBES["values"].examine(trial)
    return Done(trial.is_incomplete, trial.is_tainted, tuple(ran))
