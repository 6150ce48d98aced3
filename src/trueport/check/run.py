"""`check`: from case files to a report."""

import importlib.util
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.check.pool.processes import Nursery
from trueport.check.settings import Settings
from trueport.errors import InputError

if TYPE_CHECKING:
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
    )
    positive = {"jobs": jobs, "sample": sample, "timeout": timeout, "max-memory": max_memory}
    for flag, value in positive.items():
        if value is not None and not value > 0:
            raise InputError(f"--{flag}: must be more than 0, not {value}")
    if settings.probes == ():
        raise InputError("--probes: name at least one")
    if not importlib.util.find_spec("torch"):
        raise InputError("check needs PyTorch: install trueport with the extra [torch]")

    with Nursery() as nursery, tempfile.TemporaryFile() as scratch:
        # Imported late, so that this happens while the nursery imports torch.
        from trueport.cases.selection import select_cases
        from trueport.check.pool.scheduler import Scheduler
        from trueport.check.spool import Spool
        from trueport.check.tally import Tally
        from trueport.check.triage import Triage

        tally, triage = Tally(settings), Triage()
        try:
            chosen = select_cases(paths, ids=ids, dtypes=dtypes, sample=sample, seed=seed)
            spool = Spool(chosen, scratch)
            advance = progress or (lambda done, total: None)
            advance(0, len(spool))
            jobs = min(jobs or _default_jobs(settings), len(spool))
            scheduler = Scheduler(nursery, settings, threads=max(1, _cores() // jobs))
            # One worker goes first and alone, so that a kernel is compiled only once.
            dry = (replace(task, dry=True) for task in spool.one_of_each_kind())
            for _ in scheduler.run(dry, 1):
                pass
            for done, outcome in enumerate(scheduler.run(spool, jobs, triage.second_try), 1):
                tally.add(triage.settle(outcome))
                advance(done, len(spool))
        except KeyboardInterrupt:
            return tally.report(interrupted=True)
    return tally.report()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _default_jobs(settings: Settings) -> int:
    """One for each core that memory allows. An accelerator is not shared."""
    if settings.backend != "cpu":
        return 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(_cores(), memory // settings.max_memory))
