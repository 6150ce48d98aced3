"""The main process's part in saving and loading."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trueport.cases.model import Case
from trueport.check.pool.sites import Site
from trueport.check.saved.folder import check_items, read_index
from trueport.check.settings import Settings, cores
from trueport.check.spool import Spool
from trueport.errors import InputError
from trueport.report import Finding, Report


def prepare(
    settings: Settings,
    spool: Spool,
    site: Site,
    jobs: int,
    advance: Callable[[int, int], None],
) -> None:
    """Save, or refuse what was saved for other cases."""
    if settings.load_data:
        _check_saved(settings, Path(settings.load_data), spool)
    if settings.save_data:
        check_items(settings.save_data)
        try:
            Path(settings.output_path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--output_path {settings.output_path}: {error.strerror}") from None
        on_host = replace(settings, backend="cpu", time=False)
        scheduler = site.scheduler(on_host, threads=max(1, cores() // jobs))
        # One case goes first and alone, so that a kernel is compiled only once.
        tasks = iter(spool)
        for done, _ in enumerate(scheduler.run([next(tasks)], 1), 1):
            advance(done, len(spool))
        for done, _ in enumerate(scheduler.run(tasks, jobs), 2):
            advance(done, len(spool))
        scheduler.dismiss()


def with_note(report: Report, settings: Settings) -> Report:
    if not settings.save_data:
        return report
    has_outputs = any(item.startswith("output") for item in settings.save_data)
    what = (
        "the inputs and the reference's answers, for --load_data" if has_outputs else "the inputs"
    )
    note = Finding(
        code="data-saved", severity="note", subject=settings.output_path, message=f"holds {what}"
    )
    return replace(report, findings=[*report.findings, note])


def _check_saved(settings: Settings, folder: Path, spool: Spool) -> None:
    others = {"--save_data": settings.save_data, "--time": settings.time}
    for flag, is_given in (others | {"--backend meta": settings.backend == "meta"}).items():
        if is_given:
            raise InputError(f"{flag} needs to run the reference, which --load_data replaces")
    for task in spool:
        assert isinstance(task.case, Case)
        try:
            read_index(folder, task.case, settings.seed)
        except InputError as error:
            raise InputError(f"{task.file}: case {task.case.id}: {error}") from None
