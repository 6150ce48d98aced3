"""`sweep`: from the names of operators, or a library, to a report."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.cases.dtypes import tensor_dtype
from trueport.check.pool.sites import open_site
from trueport.check.settings import SweepSettings
from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.report import Report


def sweep(
    operators: Sequence[str] = (),
    *,
    load: Sequence[str] = (),
    examples: Sequence[str] = (),
    backend: str = SweepSettings.backend,
    probes: Sequence[str] | None = None,
    dtypes: Sequence[str] = (),
    calls: int = SweepSettings.calls,
    seed: int = SweepSettings.seed,
    jobs: int | None = None,
    timeout: float = SweepSettings.timeout,
    shrink: str | os.PathLike[str] | None = None,
    journal: str | os.PathLike[str] | None = None,
    resume: bool = False,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> "Report":
    """Run the probes on registered operators, with no case file.

    The arguments are the options of `trueport sweep`. The report has one result for each operator,
    and those that got no valid call are skipped. `progress` is called with the steps done and
    their total, which start again at each stage. Raises InputError as `check` does.
    """
    try:
        names = tuple(map(tensor_dtype, dtypes))
    except ValueError as error:
        raise InputError(f"--dtype: {error}") from None
    settings = SweepSettings(
        op=(operators,) if isinstance(operators, str) else tuple(operators),
        load=tuple(load),
        examples=tuple(map(str, examples)),
        backend=backend,
        probes=None if probes is None else tuple(probes),
        dtype=names,
        calls=calls,
        seed=seed,
        timeout=timeout,
    )
    settings.validate(jobs=jobs, calls=calls)
    if missing := [script for script in settings.examples if not Path(script).is_file()]:
        raise InputError(f"--examples {missing[0]}: no such file")

    with ExitStack() as stack:
        site = stack.enter_context(open_site(settings, jobs, ray))
        # Imported late, so that this happens while the nursery imports torch.
        from trueport.check.journal import open_journal
        from trueport.check.messages import Task
        from trueport.check.rounds import facts_of, settle
        from trueport.check.shrinking.saving import make_folder
        from trueport.check.sweeps.harvest import Harvest, list_operators
        from trueport.check.sweeps.ledger import Ledger
        from trueport.check.sweeps.samples import keys_of
        from trueport.check.sweeps.saving import save_sample

        if shrink is not None:
            make_folder(Path(shrink))
        ledger, kept = Ledger(settings), stack.enter_context(open_journal(journal, resume))
        advance, jobs = progress or (lambda done, total: None), site.jobs
        try:
            scheduler = site.scheduler(settings)
            facts = facts_of(settings, scheduler) if kept else {}
            listing = list_operators(scheduler)
            if kept:
                kept.begin(facts)
            ledger.operators = listing.operators
            if settings.load and backend == "cpu":
                # Guesses crash often. The libraries are known to load, so workers can inherit them.
                site.preload(settings.load)
                scheduler = site.scheduler(settings)
            samples = Harvest(scheduler, jobs, advance).samples(listing, settings.examples, calls)
            scheduler.dismiss()  # PyTorch's tables change its global settings
            tasks, keys = [Task(Path(), each, each.id) for each in samples], keys_of(samples)
            outcomes = settle(tasks, scheduler, jobs, kept, lambda task: keys[task.position])
            for done, outcome in enumerate(outcomes, 1):
                ledger.add(outcome)
                advance(done, len(samples))
            if shrink is not None:
                save = partial(save_sample, folder=Path(shrink), site=site, settings=settings)
                ledger.tally.save_errors(save)
        except KeyboardInterrupt:
            return ledger.report(interrupted=True)
    return ledger.report()
