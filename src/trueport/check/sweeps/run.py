"""`sweep`: from the names of operators, or a library, to a report."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.cases.dtypes import tensor_dtype
from trueport.check.pool.processes import Nursery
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
        nursery = stack.enter_context(Nursery())
        # Imported late, so that this happens while the nursery imports torch.
        from trueport.check.messages import Task
        from trueport.check.pool.scheduler import Scheduler
        from trueport.check.shrinking.saving import make_folder
        from trueport.check.sweeps.harvest import Harvest, list_operators
        from trueport.check.sweeps.ledger import Ledger
        from trueport.check.sweeps.saving import save_sample
        from trueport.check.triage import Triage

        if shrink is not None:
            make_folder(Path(shrink))
        ledger, triage = Ledger(settings), Triage()
        advance, jobs = progress or (lambda done, total: None), jobs or settings.usual_jobs
        try:
            scheduler = Scheduler(nursery, settings, threads=1)
            listing = list_operators(scheduler)
            ledger.operators = listing.operators
            if settings.load and backend == "cpu":
                # Guesses crash often. The libraries are known to load, so workers can inherit them.
                stack.close()
                nursery = stack.enter_context(Nursery(preload=settings.load))
                scheduler = Scheduler(nursery, settings, threads=1)
            samples = Harvest(scheduler, jobs, advance).samples(listing, settings.examples, calls)
            scheduler.dismiss()  # PyTorch's tables change its global settings
            tasks = (Task(Path(), sample, sample.id) for sample in samples)
            for done, outcome in enumerate(scheduler.run(tasks, jobs, triage.second_try), 1):
                ledger.add(triage.settle(outcome))
                advance(done, len(samples))
            if shrink is not None:
                save = partial(save_sample, folder=Path(shrink), nursery=nursery, settings=settings)
                ledger.tally.save_errors(save)
        except KeyboardInterrupt:
            return ledger.report(interrupted=True)
    return ledger.report()
