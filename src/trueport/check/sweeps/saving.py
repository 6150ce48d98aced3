"""Saving a sweep's errors: a sample becomes a case, which is shrunk as any other is."""

from dataclasses import replace
from pathlib import Path

from trueport.cases.model import Case
from trueport.check.messages import Observation, Task
from trueport.check.pool.sites import Site
from trueport.check.settings import Settings, exactly
from trueport.check.shrinking.saving import save


def save_sample(
    subject: str, error: Observation, task: Task, folder: Path, site: Site, settings: Settings
) -> tuple[Path, ...]:
    for_cases = Settings(
        reference=exactly(subject),
        load=settings.load,
        backend=settings.backend,
        probes=settings.probes,
        timeout=settings.timeout,
    )
    sweeping, checking = site.scheduler(settings), site.scheduler(for_cases)
    try:
        for case in sweeping.run_alone(replace(task, script_for=error.code)).yields:
            assert isinstance(case, Case)
            return save(subject, error, replace(task, case=case), folder, checking.run_alone)
        return ()
    finally:
        sweeping.dismiss()
        checking.dismiss()
