"""What to call. A probe is a module here that `codes.PROBES` lists.

Its `examine(trial)` runs after the first call. If it has a `watch(trial, call, when)`, that sees
the calls of every probe.
"""

from collections.abc import Callable, Mapping
from importlib import import_module

from trueport.backends.base import Backend
from trueport.backends.triton.detection import NO_DRIVER
from trueport.check.codes import PROBES
from trueport.check.messages import Done
from trueport.check.probes import launches, layout, repeatability, values
from trueport.check.settings import Settings
from trueport.check.trial.trial import Probe, Trial
from trueport.errors import InputError, describe

# These can name the cause of wrong values, so they run first.
_ORDER = tuple(dict.fromkeys(["memory", "contract", "values", "state", *PROBES]))
_MODULES = {name: import_module(f"{__name__}.{name}") for name in _ORDER}
_PROBES = {name: Probe(each.examine, vars(each).get("watch")) for name, each in _MODULES.items()}


def choose_probes(settings: Settings, backend: Backend) -> dict[str, Probe]:
    usual = tuple(filter(settings.is_usual, backend.probes or _ORDER))
    names = usual if settings.probes is None else settings.probes
    if unknown := [name for name in names if name not in _ORDER]:
        raise InputError(f"--probes: unknown name {unknown[0]!r}; choose from {', '.join(_ORDER)}")
    return {name: _PROBES[name] for name in _ORDER if name in names}


def probes_for(trial: Trial) -> Mapping[str, Probe]:
    """With no reference the kernel can only be held to itself, and that comes first in any case."""
    if trial.problem.has_reference:
        return trial.probes
    probes = {**trial.probes, "values": Probe(repeatability.examine)}
    return {name: probes[name] for name in _ORDER if name in probes and name != "special"}


def run_probes(
    trial: Trial, is_second_try: bool, is_out_of_scope: Callable[[BaseException], bool]
) -> Done:
    ran: list[str] = []
    if raised := trial.first.error:
        if NO_DRIVER in str(raised):
            raise InputError(f"Triton has {NO_DRIVER} to launch the kernel with")
        if is_out_of_scope(raised):
            message = f"skipped: the kernel is not implemented: {describe(raised)}"
            trial.report("unsupported", message, cause="kernel")
            return Done(skipped=True)
        if not launches.is_stopped(trial, trial.first):
            trial.report(
                "crash",
                f"raised {describe(raised)}{trial.first.place}",
                cause=type(raised).__name__,
            )
    elif not is_second_try:
        launches.examine(trial)
        if "layout" in trial.probes or not trial.backend.translates:
            layout.examine_as_recorded(trial)
        for name, probe in probes_for(trial).items():
            trial.has_judged = bool(probe.watch)  # such a probe has seen the first call
            probe.examine(trial)
            ran += [name] * trial.has_judged
    elif trial.discrepancy and trial.problem.has_reference:
        # A second try only asks whether the first call is wrong, and why.
        launches.examine(trial)
        if "memory" in trial.probes:
            trial.probes["memory"].examine(trial)
        values.examine(trial)
    return Done(trial.is_incomplete, trial.is_tainted, tuple(ran))
