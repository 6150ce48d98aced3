"""`check`: from case files to a report."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from trueport.atk.window import window
from trueport.check import sources
from trueport.check.messages import Observation, Task
from trueport.check.search.requests import ATTEMPT
from trueport.check.settings import PathLike, Settings, as_names, cores
from trueport.check.workers import open_pool
from trueport.errors import InputError
from trueport.report import Finding, Report


def check(
    cases: PathLike | Sequence[PathLike],
    *,
    kernel: str | None = None,
    reference: str | None = None,
    load: Sequence[str] = (),
    backend: str = Settings.backend,
    probes: Sequence[str] | None = None,
    standard: str | None = None,
    precision: str | None = None,
    overwrites: Sequence[str] = (),
    batched: Sequence[str] = (),
    alignment: int = 1,
    device_reference: bool = False,
    allow_skips: bool = False,
    explore: bool = False,
    budget: int = Settings.budget,
    ids: str | None = None,
    dtypes: Sequence[str] = (),
    sample: int | None = None,
    seed: int = Settings.seed,
    jobs: int | None = None,
    timeout: float = Settings.timeout,
    max_memory: int = Settings.max_memory,
    time: bool = False,
    shrink: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    start: int | None = None,
    end: int | None = None,
    white_list: str | None = None,
    black_list: str | None = None,
    save_data: Sequence[str] = (),
    output_path: PathLike = Settings.output_path,
    load_data: PathLike | None = None,
    journal: PathLike | None = None,
    resume: bool = False,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Test a kernel, or the operators of a backend, on the cases of ATK files.

    The arguments are the options of `trueport check`; `max_memory` is in bytes. `progress` is
    called with the number of cases done and their total. After Ctrl-C the report so far is
    returned, marked as interrupted. Raises InputError if a file or an argument cannot be used.
    """
    paths = [Path(each) for each in ([cases] if isinstance(cases, str | os.PathLike) else cases)]
    settings = Settings(
        kernel=kernel,
        reference=reference,
        load=tuple(load),
        backend=backend,
        probes=None if probes is None else tuple(probes),
        standard=standard,
        precision=precision,
        overwrites=as_names(overwrites),
        batched=as_names(batched),
        alignment=alignment,
        device_reference=device_reference,
        explore=explore,
        budget=budget,
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
        time=time,
        plugin=tuple(os.fspath(each) for each in plugins),
        save_data=tuple(save_data),
        output_path=os.fspath(output_path),
        load_data=None if load_data is None else os.fspath(load_data),
    )
    settings.validate(jobs=jobs, sample=sample)

    if explore and load_data is not None:
        raise InputError("--explore: other inputs need the reference, and not its saved answers")

    advance = progress or (lambda done, total: None)
    source = sources.CASE if load_data is None else sources.SAVED_CASE
    # Repeating a finding is not to save anything again.
    repeated = replace(settings, save_data=(), output_path=Settings.output_path)
    notes: list[Finding] = []

    with ExitStack() as stack:
        pool = stack.enter_context(open_pool(settings, [source, *[ATTEMPT] * explore], jobs, ray))
        # Imported late, so that this happens while the fork server imports torch.
        from trueport.cases.selection import select_cases
        from trueport.check.known_faults import with_known_faults
        from trueport.check.reporting import ReportBuilder, with_skips_counted
        from trueport.check.search.shrinking import make_folder, save_shrunk
        from trueport.check.sources.case.tasks import CaseTasks
        from trueport.check.sources.saved import run as saved
        from trueport.check.workers.journal import open_journal
        from trueport.check.workers.runner import Runner, counting

        builder = ReportBuilder(partial(_locate, repeated))
        log = stack.enter_context(open_journal(journal, resume))
        if folder := None if shrink is None else Path(shrink):
            make_folder(folder)
        try:
            part = window(start, end, white_list, black_list)
            chosen = select_cases(
                paths, ids=ids, dtypes=dtypes, sample=sample, seed=seed, window=part
            )
            tasks = CaseTasks(chosen, source, stack.enter_context(tempfile.TemporaryFile()))
            advance(0, len(tasks))
            notes += [] if plugins else tasks.placeholders()
            jobs = min(pool.size, len(tasks))
            runner = Runner(pool, repeated, jobs, threads=max(1, cores() // jobs))
            if settings.load_data:
                saved.refuse_unsaved(tasks, settings)
            if settings.save_data:
                notes += saved.save_all(tasks, replace(runner, settings=settings), advance)
            facts = {"the cases": tasks.digest()} | runner.facts() if log else {}
            # One worker goes first and alone, so that a kernel is compiled only once.
            for task in tasks.one_of_each_kind():
                runner.run_one(replace(task, dry=True))
            if log:
                log.begin(facts)
            # A recording is replayed for the model's sake, so stock PyTorch's faults are notes.
            is_replay = tasks.has_recordings and not kernel
            torch_version = runner.load() if is_replay else ""
            outcomes = counting(runner.run_confirmed(tasks, log), len(tasks), advance)
            if explore:
                from trueport.check.search.spreading import explored

                outcomes = explored(outcomes, runner, folder, log, advance)
            for outcome in outcomes:
                if is_replay and outcome.task.item.origin:
                    outcome = with_known_faults(outcome, backend, torch_version)
                builder.add(outcome)
            if folder:
                pool.dismiss()
                builder.save_errors(partial(save_shrunk, folder=folder, runner=runner))
        except KeyboardInterrupt:
            return replace(builder.report(interrupted=True), stable_ids=True)
    report = replace(builder.report(), stable_ids=True).with_findings(notes)
    return report if allow_skips else with_skips_counted(report)


def _locate(settings: Settings, example: Observation, task: Task) -> tuple[str, str]:
    from trueport.cases.selection import spell_ids

    case, file = task.item, f"./{task.file}" if str(task.file).startswith("-") else str(task.file)
    words = ["trueport", "check", file, "--ids", spell_ids([*example.after, case.id])]
    if example.after:
        words += ["--jobs", "1"]
    shown = f" ({case.summary})" if case.summary else ""
    shown += f", recorded at {case.origin.where}" if case.origin and case.origin.where else ""
    return f"case {case.id} of {task.file}{shown}", shlex.join(words + settings.flags())
