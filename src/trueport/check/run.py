"""`check`: from case files to a report."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.atk.window import window
from trueport.check.pool.sites import open_site
from trueport.check.settings import Settings, cores

if TYPE_CHECKING:
    from trueport.check.messages import Observation, Task
    from trueport.check.pool.scheduler import Outcome
    from trueport.report import Report

PathLike = str | os.PathLike[str]


def check(
    cases: PathLike | Sequence[PathLike],
    *,
    kernel: str | None = None,
    reference: str | None = None,
    load: Sequence[str] = (),
    backend: str = Settings.backend,
    probes: Sequence[str] | None = None,
    standard: str | None = None,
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
) -> "Report":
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

    with ExitStack() as stack:
        site = stack.enter_context(open_site(settings, jobs, ray))
        # Imported late, so that this happens while the nursery imports torch.
        from trueport.cases.selection import select_cases
        from trueport.check.journal import open_journal
        from trueport.check.rounds import facts_of, settle
        from trueport.check.saved.run import prepare, with_note
        from trueport.check.shrinking import saving
        from trueport.check.speeds import Speeds
        from trueport.check.spool import Spool
        from trueport.check.tally import Tally

        # Repeating a finding is not to save anything again.
        repeated = replace(settings, save_data=(), output_path=Settings.output_path)
        tally, speeds = Tally(partial(_locate, repeated)), Speeds()
        kept = stack.enter_context(open_journal(journal, resume))
        if shrink is not None:
            saving.make_folder(Path(shrink))
        try:
            part = window(start, end, white_list, black_list)
            chosen = select_cases(
                paths, ids=ids, dtypes=dtypes, sample=sample, seed=seed, window=part
            )
            spool = Spool(chosen, stack.enter_context(tempfile.TemporaryFile()))
            advance = progress or (lambda done, total: None)
            advance(0, len(spool))
            jobs = min(site.jobs, len(spool))
            prepare(settings, spool, site, jobs, advance)
            scheduler = site.scheduler(repeated, threads=max(1, cores() // jobs))
            facts = {"the cases": spool.digest()} | facts_of(repeated, scheduler) if kept else {}
            # One worker goes first and alone, so that a kernel is compiled only once.
            dry = (replace(task, dry=True) for task in spool.one_of_each_kind())
            for _ in scheduler.run(dry, 1):
                pass
            if kept:
                kept.begin(facts)
            outcomes = settle(spool, scheduler, jobs, kept, lambda task: str(task.position))
            for done, outcome in enumerate(outcomes, 1):
                tally.add(_with_known_faults(settings, outcome))
                speeds.add(outcome)
                advance(done, len(spool))
            if shrink is not None:
                scheduler.dismiss()
                tally.save_errors(
                    partial(saving.save, folder=Path(shrink), run=scheduler.run_alone)
                )
        except KeyboardInterrupt:
            return replace(speeds.added_to(tally.report(interrupted=True)), stable_ids=True)
    return replace(with_note(speeds.added_to(tally.report()), settings), stable_ids=True)


def _with_known_faults(settings: Settings, outcome: "Outcome") -> "Outcome":
    """A recording is replayed for the model's sake, so stock PyTorch's faults are notes there."""
    from trueport.check.known import excused

    if settings.kernel or not getattr(outcome.task.case, "origin", None):
        return outcome
    seen = [excused(outcome.subject, each, settings.backend) for each in outcome.observations]
    return replace(outcome, observations=seen)


def _locate(settings: Settings, example: "Observation", task: "Task") -> tuple[str, str]:
    from trueport.cases.selection import spell_ids

    file = f"./{task.file}" if str(task.file).startswith("-") else str(task.file)
    words = ["trueport", "check", file, "--ids", spell_ids([*example.after, task.case.id])]
    if example.after:
        words += ["--jobs", "1"]
    shown = f" ({task.case.summary})" if task.case.summary else ""
    origin = getattr(task.case, "origin", None)
    shown += f", recorded at {origin.where}" if origin and origin.where else ""
    return f"case {task.case.id} of {task.file}{shown}", shlex.join(words + settings.flags())
