"""Examining a kernel on given tensors, with each finding's discrepancy kept."""

from dataclasses import replace

from trueport.backends.base import open_backend
from trueport.check.probes import choose_probes, run_probes
from trueport.check.problem import make_problem
from trueport.check.settings import Settings
from trueport.check.standards import Standard
from trueport.check.trial.trial import Trial
from trueport.tensors.arguments import Arguments


class Recorded(Trial):
    def report(self, code, message, evidence=None, *more, **named):
        self.findings.append((code, message, evidence))


def begun(kernel, reference, args, precision=None, probes=("values", "gradients"), kwargs=None):
    backend, problem = (
        open_backend("cpu"),
        make_problem(kernel, reference, Arguments.of(args, kwargs)),
    )
    problem, chosen = replace(problem, precision=precision), Settings(probes=probes)
    trial = Recorded(problem, backend, Standard(), choose_probes(chosen, backend), lambda _: None)
    trial.findings = []
    trial.begin(problem.arguments.draw(0))
    return trial


def findings(*call, **options):
    trial = begun(*call, **options)
    run_probes(trial, False, lambda error: False)
    return trial.findings


def rejection(*call, **options):
    """What is wrong with the values or the gradients, if anything is."""
    wrong = [found for code, _, found in findings(*call, **options) if code.startswith("wrong")]
    return wrong[0] if wrong else None
