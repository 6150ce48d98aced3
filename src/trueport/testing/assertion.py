"""The probes, for a kernel and tensors that a test already has."""

import warnings
from collections.abc import Sequence
from typing import Any

from trueport.check import sources
from trueport.check.binding import signature_of
from trueport.check.messages import Task
from trueport.check.reporting import ReportBuilder
from trueport.check.settings import Settings
from trueport.check.sources.example import backend_for
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.runner import Runner
from trueport.check.workers.worker import REFUSED
from trueport.report.text import as_text
from trueport.testing.marker import stated


def failures_of(kernel: Any, reference: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    """The errors as text. Warnings are issued."""
    if reference is None:  # as after an import that failed
        raise ValueError("the reference is None")
    options: dict[str, Any] = {"backend": backend_for(kernel, args, kwargs), **stated()}
    if _names_the_emulator(kwargs.get("backend"), kernel, reference):
        options["backend"] = kwargs.pop("backend")
    settings = Settings(**options)
    settings.validate()
    runner, builder = Runner(InProcessPool(), settings), ReportBuilder()
    builder.add(outcome := runner.run_one(Task(sources.EXAMPLE, (kernel, reference, args, kwargs))))
    failures = []
    for finding in builder.report().findings:
        if finding.cause == "reference":
            error = finding.message.partition(REFUSED)[2]
            raise ValueError(f"the reference does not take the arguments: {error}")
        if finding.severity == "error" or (outcome.skipped and finding.severity == "warning"):
            failures.append(as_text(finding))
        elif finding.severity == "warning":
            warnings.warn(as_text(finding), stacklevel=3)
    return "\n\n".join(failures)


def _names_the_emulator(backend: object, *functions: Any) -> bool:
    """Every other keyword is for the functions."""
    if not (isinstance(backend, str) and Settings(backend=backend).emulates):
        return False
    signatures = (signature_of(getattr(each, "forward", each)) for each in functions)
    return not any(each and "backend" in each.parameters for each in signatures)
