"""Taking tasks to their outcomes. Every command does that here, whichever pool has the workers."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from trueport.check.messages import Outcome, Task
from trueport.check.settings import Settings
from trueport.check.workers.forked import forked_pool
from trueport.check.workers.journal import Journal
from trueport.check.workers.pool import Pool
from trueport.check.workers.triage import Triage
from trueport.check.workers.user_files import digest, user_files

Retry = Callable[[Outcome], Task | None]


def open_pool(
    settings: Settings, sources: Sequence[str], jobs: int | None = None, ray: str | None = None
) -> AbstractContextManager[Pool]:
    """Workers that may crash: on this machine, or on the cluster at the address `ray`."""
    if ray is None:
        return forked_pool(jobs or settings.usual_jobs, sources)
    from trueport.check.workers.on_ray import ray_pool

    return ray_pool(ray, settings, jobs, sources)


@dataclass
class Runner:
    pool: Pool
    settings: Settings
    jobs: int = 1
    threads: int = 1  # of each worker
    _histories: dict[Hashable, list[int]] = field(default_factory=dict, init=False)  # by worker

    def run(self, tasks: Iterable[Task], retry: Retry = lambda outcome: None) -> Iterator[Outcome]:
        """Outcomes as they come. A task from `retry` replaces an outcome, in a fresh worker."""
        earlier: dict[int, Outcome] = {}
        for outcome, worker in self.pool.run(self.settings, tasks, self.jobs, self.threads):
            if outcome.is_first:
                self._histories.pop(worker, None)
            history = outcome.history = self._histories.setdefault(worker, [])
            outcome.earlier = earlier.pop(id(outcome.task), None)
            if task := retry(outcome):
                earlier[id(task)] = outcome
                self.pool.dismiss(worker)
                self.pool.retry(task)
                continue
            yield outcome
            if not outcome.task.dry:
                history.append(outcome.task.id)

    def run_one(self, task: Task) -> Outcome:
        (outcome,) = self.run([task])
        return outcome

    def run_alone(self, task: Task) -> Outcome:
        """Leaves no worker that a faulty call has been through."""
        if (outcome := self.run_one(task)).errors:
            self.pool.dismiss()
        return outcome

    def run_confirmed(
        self, tasks: Iterable[Task], journal: Journal | None, key: Callable[[Task], str]
    ) -> Iterator[Outcome]:
        """With each kind of error confirmed, and without running what the journal holds.

        `tasks` is read twice. `key` names a task alike in every run.
        """
        triage = Triage()
        if journal:
            for task in (task for task in tasks if key(task) in journal):
                yield triage.settle(journal.outcome(key(task), task))
        waiting = (task for task in tasks if not (journal and key(task) in journal))
        for outcome in map(triage.settle, self.run(waiting, triage.second_try)):
            if journal:
                journal.add(key(outcome.task), outcome)
            yield outcome

    def load(self) -> str:
        """Have a worker load what the settings name. Returns the version of its torch."""
        (version,) = self._ask("tell_version").all_of(str)
        return version

    def facts(self) -> dict[str, str]:
        """What outcomes depend on besides their tasks: the options and the user's code."""
        (loaded,) = self._ask("tell_digests").all_of(dict)
        files = sorted(user_files(self.settings))
        own = {os.path.relpath(file): digest(file) for file in files}
        return self.settings.options() | own | loaded

    def _ask(self, question: str) -> Outcome:
        return self.run_one(Task(f"{__package__}.worker:{question}", dry=True))
