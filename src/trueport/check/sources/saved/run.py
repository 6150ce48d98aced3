"""The main process's part in saving and loading."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from trueport.check import sources
from trueport.check.codes import CODES
from trueport.check.settings import Settings
from trueport.check.sources.case.tasks import CaseTasks
from trueport.check.sources.saved.folder import check_items, has_outputs, read_index
from trueport.check.workers.runner import Runner
from trueport.errors import InputError, located
from trueport.report import Finding


def save_all(
    tasks: CaseTasks, runner: Runner, advance: Callable[[int, int], None]
) -> list[Finding]:
    settings = runner.settings
    check_items(settings.save_data)
    try:
        Path(settings.output_path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--output_path {settings.output_path}: {error.strerror}") from None
    on_host = replace(runner, settings=replace(settings, backend="cpu", time=False))
    waiting = (replace(task, source=sources.CASE_TO_SAVE) for task in tasks)
    on_host.run_one(next(waiting))  # first and alone, so that a kernel is compiled only once
    advance(1, len(tasks))
    for done, _ in enumerate(on_host.run(waiting), 2):
        advance(done, len(tasks))
    runner.pool.dismiss()
    more = " and the reference's answers, for --load_data" * has_outputs(settings.save_data)
    return [CODES.finding("data-saved", settings.output_path, f"holds the inputs{more}")]


def refuse_unsaved(tasks: CaseTasks, settings: Settings) -> None:
    """Before the run, and not in the middle of it."""
    others = {"--save_data": settings.save_data, "--time": settings.time}
    for flag, is_given in (others | {"--backend meta": settings.backend == "meta"}).items():
        if is_given:
            raise InputError(f"{flag} needs to run the reference, which --load_data replaces")
    for task in tasks:
        with located(f"{task.file}: case {task.id}"):
            read_index(Path(settings.load_data or ""), task.item, settings.seed)
