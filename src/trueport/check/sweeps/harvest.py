"""Gathering samples from every source, and choosing some for each operator."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from trueport.check.messages import Task
from trueport.check.pool.scheduler import Outcome, Scheduler
from trueport.check.sweeps.samples import Attempt, Listing, Sample, Source, choose
from trueport.errors import InputError

_MOST_CRASHES = 12  # of guesses at one operator


def list_operators(scheduler: Scheduler) -> Listing:
    (outcome,) = scheduler.run([Task(Path(), Source("listing"), dry=True)], 1)
    (listing,) = outcome.yields
    assert isinstance(listing, Listing)
    return listing


class Harvest:
    def __init__(self, scheduler: Scheduler, jobs: int, advance: Callable[[int, int], None]):
        self._scheduler, self._jobs, self._advance = scheduler, jobs, advance
        self._candidates: dict[str, list[Sample]] = defaultdict(list)

    def samples(self, listing: Listing, scripts: Sequence[str], most: int) -> list[Sample]:
        """An operator gets the same samples whichever others are swept with it."""
        self._draw(Source("script", os.path.relpath(script)) for script in scripts)
        aten = [name for name in listing.operators if name.startswith("aten::")]
        unseen = set(listing.operators) - self._candidates.keys() - set(aten)
        self._draw(Source("schema", name) for name in sorted(unseen))
        tables = [Source("table", name) for name in listing.tables]
        likely = {each for each in tables if any(map(each.is_named_after, aten))}
        self._draw(each for each in tables if each in likely)
        if not all(self._own(name) for name in aten):
            self._draw(each for each in tables if each not in likely)
        chosen = (
            sample
            for name, candidates in sorted(self._candidates.items())
            for sample in choose(sorted(self._own(name) or candidates, key=_order), most)
        )
        return [replace(sample, id=number) for number, sample in enumerate(chosen)]

    def _own(self, operator: str) -> list[Sample]:
        """The samples that were written for the operator, and did not just pass through it."""
        return [
            each
            for each in self._candidates.get(operator, ())
            if each.source.kind != "table" or each.source.is_named_after(operator)
        ]

    def _draw(self, sources: Iterable[Source]) -> None:
        tasks = [Task(Path(), source) for source in sources]
        for done, outcome in enumerate(self._scheduler.run(tasks, self._jobs, _next_guesses), 1):
            self._advance(done, len(tasks))
            source = outcome.task.case
            if isinstance(source, Source) and source.kind == "script" and outcome.errors:
                raise InputError(f"--examples: {outcome.errors[0].message}")
            for sample in outcome.yields:
                if isinstance(sample, Sample):
                    self._candidates[sample.name].append(sample)


def _next_guesses(outcome: Outcome) -> Task | None:
    """A search that a guess has ended starts again, and passes over that guess."""
    source = outcome.task.case
    attempts = [each.number for each in outcome.yields if isinstance(each, Attempt)]
    if not (isinstance(source, Source) and outcome.errors and attempts):
        return None
    # One hang may be the operator's own fault, but each costs the whole timeout.
    most = 1 if outcome.errors[0].code == "timeout" else _MOST_CRASHES
    if len(source.fatal_guesses) >= most:
        return None
    return Task(Path(), replace(source, fatal_guesses=(*source.fatal_guesses, attempts[-1])))


def _order(sample: Sample) -> tuple[str, str]:
    return sample.source.kind, sample.source.name
