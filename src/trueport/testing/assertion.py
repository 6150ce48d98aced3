"""The probes, for a kernel and tensors that a test already has."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from trueport.check import sources
from trueport.check.messages import Task
from trueport.check.reporting import ReportBuilder
from trueport.check.settings import Settings
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.runner import Runner
from trueport.check.workers.worker import REFUSED
from trueport.report.text import as_text
from trueport.tensors.arguments import leaves_of
from trueport.tensors.host import device_of


def failures_of(kernel: Any, reference: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    """The errors as text. Warnings are issued."""
    leaves = leaves_of([*args, *kwargs.values()])
    tensors = [each for each in leaves if isinstance(each, torch.Tensor) and not each.is_meta]
    runner, builder = Runner(InProcessPool(), Settings(backend=device_of(tensors))), ReportBuilder()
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
