"""Checking each distinct call of a running program, on copies of its real inputs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from typing_extensions import Self

from trueport.backends.library import load_library
from trueport.cases.model import Case
from trueport.check import sources
from trueport.check.known_faults import with_known_faults
from trueport.check.messages import Observation, Task
from trueport.check.reporting import ReportBuilder
from trueport.check.search.shrinking import save_shrunk
from trueport.check.settings import Settings, exactly
from trueport.check.sources.calls.call import OperatorCall
from trueport.check.sources.calls.listener import Listener
from trueport.check.sources.calls.program import libraries_behind
from trueport.check.sources.calls.recording import describe_call
from trueport.check.sources.case.tasks import case_task
from trueport.check.workers import open_pool
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.runner import Runner
from trueport.report import Report
from trueport.torch_private import find_operator


class Watcher:
    """A context manager. `report` is complete once it has been left."""

    def __init__(
        self, settings: Settings, folder: Path | None, alert: Callable[[str], None] | None
    ) -> None:
        self.report = Report()
        self._settings, self._folder, self._alert = settings, folder, alert
        self._builder = ReportBuilder(_locate, in_order_of_cases=True)
        self._listener, self._pool = Listener(self._check), InProcessPool()
        self._backends: list[str] = []  # by the number of the call
        for library in settings.load:
            load_library("--load", library)
        self._runner(settings.backend or "cpu").load()  # refuses bad names before the program runs

    def __enter__(self) -> Self:
        self._listener.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        self._listener.__exit__(kind, *details)
        interrupted = kind is KeyboardInterrupt
        try:
            if self._folder and not interrupted:
                self._builder.save_errors(self._save)
        finally:
            report = self._builder.report(interrupted)
            self.report = report.with_findings(self._listener.omissions())

    def _check(self, call: OperatorCall, device: str, place: str) -> None:
        number, backend = len(self._backends), self._settings.backend or device

        def as_case(keeps_floats: bool) -> Task:
            case = Case.model_validate(describe_call(call, number, place, keeps_floats))
            return case_task(Path("the program"), case, number)

        task = as_case(keeps_floats=False)
        self._backends.append(backend)
        live = Task(sources.LIVE_CALL, (call, device), name=call.operator.name())
        outcome = self._runner(backend).run_one(live)
        outcome = with_known_faults(outcome, backend, torch.__version__)
        if outcome.errors:
            task = as_case(keeps_floats=True)  # the fault may need this very data
            if self._alert:  # at once, since the program may run for hours, or die of the fault
                alert, self._alert = self._alert, None
                alert(f"{outcome.errors[0].code} in {outcome.subject}, at {place}")
        self._builder.add(replace(outcome, task=task))

    def _runner(self, backend: str) -> Runner:
        return Runner(self._pool, replace(self._settings, backend=backend, load=()))

    def _save(self, subject: str, error: Observation, task: Task) -> tuple[Path, ...]:
        """In forked workers, since a kernel that trusts its shapes may not survive smaller ones."""
        assert self._folder
        backend = self._backends[task.position]
        libraries = libraries_behind(find_operator(exactly(subject)), backend)
        settings = replace(
            self._settings,
            reference=exactly(subject),
            load=(*self._settings.load, *libraries),
            backend=backend,
        )
        with open_pool(settings, [sources.CASE]) as pool:
            return save_shrunk(subject, error, task, self._folder, Runner(pool, settings))


def _locate(example: Observation, task: Task) -> tuple[str, None]:
    return f"{task.item.origin.where} ({task.item.summary})".strip(), None
