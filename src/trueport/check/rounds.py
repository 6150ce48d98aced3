"""Taking every task to a settled outcome, of which a journal may hold some already."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from trueport.check.journal import Journal
from trueport.check.messages import Code, Task
from trueport.check.pool.scheduler import Outcome, Scheduler
from trueport.check.settings import Settings
from trueport.check.sweeps.samples import Source
from trueport.check.triage import Triage
from trueport.check.user_files import digest, user_files


def facts_of(settings: Settings, scheduler: Scheduler) -> dict[str, str]:
    """What outcomes depend on besides their cases: the options and the user's code."""
    (outcome,) = scheduler.run([Task(Path(), Source("code"), dry=True)], 1)
    (code,) = outcome.yields
    assert isinstance(code, Code)
    own = {os.path.relpath(file): digest(file) for file in sorted(user_files(settings))}
    return settings.options() | own | code.digests


def settle(
    tasks: Iterable[Task],
    scheduler: Scheduler,
    jobs: int,
    journal: Journal | None,
    key: Callable[[Task], str],
) -> Iterator[Outcome]:
    """`tasks` is read twice. `key` names a task alike in every run."""
    triage = Triage()
    if journal:
        for task in tasks:
            if key(task) in journal:
                yield triage.settle(journal.outcome(key(task), task))
    waiting = (task for task in tasks if not (journal and key(task) in journal))
    for tried in scheduler.run(waiting, jobs, triage.second_try):
        outcome = triage.settle(tried)
        if journal:
            journal.add(key(outcome.task), outcome)
        yield outcome
