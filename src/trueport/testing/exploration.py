"""A search, for a kernel and tensors that a test already has."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from trueport.check import sources
from trueport.check.commands.explore import explore_tasks
from trueport.check.messages import Task
from trueport.check.search import requests
from trueport.check.settings import ExploreSettings
from trueport.check.sources.example import backend_for
from trueport.check.sources.explored import Call
from trueport.check.workers.inheriting import pool_holding
from trueport.errors import InputError
from trueport.report import Report
from trueport.report.text import as_text


def report_of(
    kernel: Any,
    reference: Any,
    calls: Sequence[Call],
    where: Callable[..., object] | None,
    settings: ExploreSettings,
) -> Report:
    if not callable(kernel):
        raise InputError(f"kernel: give a function or a module, not {type(kernel).__name__}")
    settings = replace(settings, backend=settings.backend or backend_for(kernel, *calls[0]))
    settings.validate()
    held, needed = (kernel, reference, where, calls), [sources.HELD_EXAMPLE, requests.ATTEMPT]
    with pool_holding(held, settings, needed) as (pool, item):
        tasks = [Task(sources.HELD_EXAMPLE, item, id=at, position=at) for at in range(len(calls))]
        report = explore_tasks(pool, settings, tasks)
    if report.interrupted:
        raise KeyboardInterrupt
    return report


def failures_in(report: Report) -> str:
    """The errors as text. Warnings are issued."""
    for finding in report.findings:
        if finding.severity == "warning":
            warnings.warn(as_text(finding), stacklevel=3)
    return "\n\n".join(as_text(each) for each in report.findings if each.severity == "error")
