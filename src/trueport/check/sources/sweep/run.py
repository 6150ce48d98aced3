"""The main process's part in a sweep: choosing samples for each operator, and saving errors."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from trueport.check import sources
from trueport.check.messages import Observation, Outcome, Task
from trueport.check.search.shrinking import save_shrunk
from trueport.check.settings import Settings, SweepSettings, exactly
from trueport.check.sources.sweep.samples import Attempt, Origin, Sample, Scope, choose
from trueport.check.workers.runner import Runner
from trueport.errors import InputError

_MOST_CRASHES = 12  # of guesses at one operator


class Collector:
    def __init__(self, runner: Runner, advance: Callable[[int, int], None]) -> None:
        self._runner, self._advance = runner, advance
        self._candidates: dict[str, list[Sample]] = defaultdict(list)
        self.idle_tests: list[str] = []  # those that gave no call

    def samples(self, scope: Scope, settings: SweepSettings) -> list[Sample]:
        """An operator gets the same samples whichever others are swept with it."""
        self._collect(Origin("script", os.path.relpath(script)) for script in settings.examples)
        for path in settings.tests:
            self._collect_tests(Path(os.path.relpath(path)))
        aten = [name for name in scope.operators if name.startswith("aten::")]
        unseen = set(scope.operators) - self._candidates.keys() - set(aten)
        self._collect(Origin("schema", name) for name in sorted(unseen))
        tables = [Origin("table", name) for name in scope.tables]
        likely = {each for each in tables if any(map(each.is_named_after, aten))}
        self._collect(each for each in tables if each in likely)
        if not all(self._own(name) for name in aten):
            self._collect(each for each in tables if each not in likely)
        return [
            sample
            for name, candidates in sorted(self._candidates.items())
            for sample in choose(sorted(self._own(name) or candidates, key=_order), settings.calls)
        ]

    def _collect_tests(self, path: Path) -> None:
        files = (
            sorted({*path.rglob("test_*.py"), *path.rglob("*_test.py")})
            if path.is_dir()
            else [path]
        )
        before = sum(map(len, self._candidates.values()))
        self._collect(Origin("tests", str(each)) for each in files)
        if before == sum(map(len, self._candidates.values())):
            self.idle_tests.append(str(path))

    def _own(self, operator: str) -> list[Sample]:
        """The samples that were written for the operator, and did not just pass through it."""
        return [
            each
            for each in self._candidates.get(operator, ())
            if each.origin.kind != "table" or each.origin.is_named_after(operator)
        ]

    def _collect(self, origins: Iterable[Origin]) -> None:
        tasks = [Task(sources.SAMPLES_OF, origin) for origin in origins]
        for done, outcome in enumerate(self._runner.run(tasks, _next_guesses), 1):
            self._advance(done, len(tasks))
            if outcome.task.item.kind == "script" and outcome.errors:
                raise InputError(f"--examples: {outcome.errors[0].message}")
            for sample in _samples_in(outcome):
                self._candidates[sample.name].append(sample)


def _samples_in(outcome: Outcome) -> list[Sample]:
    """Guesses start again after a crash, and tests go on from it."""
    earlier = outcome.earlier if outcome.task.item.kind == "tests" else None
    return [*(_samples_in(earlier) if earlier else ()), *outcome.all_of(Sample)]


def _next_guesses(outcome: Outcome) -> Task | None:
    """A search that a guess has ended starts again, and passes over that guess."""
    origin, attempts = outcome.task.item, outcome.all_of(Attempt)
    if not (outcome.errors and attempts):
        return None
    # One hang may be the operator's own fault, but each costs the whole timeout.
    most = 1 if outcome.errors[0].code == "timeout" and origin.kind == "schema" else _MOST_CRASHES
    if len(origin.fatal_guesses) >= most:
        return None
    fatal = *origin.fatal_guesses, attempts[-1].number
    return replace(outcome.task, item=replace(origin, fatal_guesses=fatal))


def _order(sample: Sample) -> tuple[str, str]:
    return sample.origin.kind, sample.origin.name


def sample_task(number: int, sample: Sample) -> Task:
    facts = sample.name, sample.dtype, sample.elements
    return Task(sources.SAMPLE, sample, Path(), number, number, *facts)


def save_sample(
    subject: str, error: Observation, task: Task, folder: Path, runner: Runner
) -> tuple[Path, ...]:
    """A sample becomes a case, which is shrunk as any other is."""
    given = runner.settings
    for_cases = Settings(
        reference=exactly(subject),
        load=given.load,
        backend=given.backend,
        probes=given.probes,
        timeout=given.timeout,
    )
    runner.pool.dismiss()
    for case in runner.run_alone(replace(task, source=sources.CASE_OF)).products:
        as_case = replace(task, source=sources.CASE, item=case)
        return save_shrunk(subject, error, as_case, folder, replace(runner, settings=for_cases))
    return ()
