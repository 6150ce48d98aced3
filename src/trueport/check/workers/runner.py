"""Taking tasks to their outcomes. Every command does that here, whichever pool has the workers."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from trueport.check.messages import SECOND_DRAW, Observation, Outcome, Task
from trueport.check.settings import Settings
from trueport.check.workers.journal import Journal
from trueport.check.workers.pool import Pool
from trueport.check.workers.user_files import digest, user_files

Retry = Callable[[Outcome], Task | None]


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
        self,
        tasks: Iterable[Task],
        journal: Journal | None = None,
        key: Callable[[Task], str] = lambda task: str(task.position),
    ) -> Iterator[Outcome]:
        """With each kind of error confirmed, and without running what the journal holds.

        `tasks` is read twice. `key` names a task alike in every run.
        """
        triage = _Triage()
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


def counting(
    outcomes: Iterable[Outcome], total: int, advance: Callable[[int, int], None]
) -> Iterator[Outcome]:
    for done, outcome in enumerate(outcomes, 1):
        yield outcome
        advance(done, total)


class _Triage:
    """Tells a task's own fault from one that an earlier call left behind in the process.

    Each kind of error is confirmed once in a fresh process, and believed from then on.
    """

    def __init__(self) -> None:
        self._confirmed: set[tuple[str, tuple[str, ...]]] = set()

    def second_try(self, outcome: Outcome) -> Task | None:
        if outcome.task.first_draw:
            return None
        doubted = [
            each for each in outcome.errors if (outcome.subject, each.key) not in self._confirmed
        ]
        if any(each.cause == SECOND_DRAW for each in doubted):
            return replace(outcome.task, first_draw=1)
        if outcome.history and any(each.code != "timeout" for each in doubted):
            return outcome.task
        return None

    def settle(self, outcome: Outcome) -> Outcome:
        """The outcome to report, given the one before it, if that was tried again."""
        earlier = outcome.earlier
        if earlier and outcome.task.first_draw:
            outcome = self._by_second_draw(earlier, outcome)
        elif earlier and not outcome.errors:
            return replace(outcome, observations=[*outcome.observations, _inherited(earlier)])
        self._confirmed |= {(outcome.subject, each.key) for each in outcome.errors}
        return outcome

    def _by_second_draw(self, earlier: Outcome, alone: Outcome) -> Outcome:
        """Data that is wrong even in a first call shows a fault of values, not of state."""
        observations = [
            replace(each, cause="") if each.cause == SECOND_DRAW else each
            for each in earlier.observations
            if not (each.cause == SECOND_DRAW and alone.errors)
        ]
        observations += [
            replace(each, message=f"with a second draw of the data, {each.message}")
            for each in alone.errors
        ]
        return replace(earlier, observations=observations)


def _inherited(outcome: Outcome) -> Observation:
    error = outcome.errors[0]
    return replace(
        error,
        code="crash" if error.code == "crash" else "stateful",
        cause="inherited",
        message=f"right in a fresh process, but after other cases {error.message}",
        after=tuple(outcome.history),
    )
