"""`--explore`: searches from some of the calls that a run makes, side by side."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from trueport.check.messages import Outcome, Task
from trueport.check.search.explorer import search
from trueport.check.search.tester import NUMERICAL
from trueport.check.workers.journal import Journal
from trueport.check.workers.runner import Runner

_BEST = 1000  # elements: enough to learn from, and cheap to vary


def explored(
    outcomes: Iterable[Outcome],
    runner: Runner,
    folder: Path | None,
    journal: Journal | None,
    advance: Callable[[int, int], None],
    key: Callable[[Task], str] = lambda task: str(task.position),
) -> Iterator[Outcome]:
    """The same outcomes, but one that passed for each subject and dtype has its search added."""
    starts: dict[Hashable, Outcome] = {}
    known: set[tuple[str, str]] = set()
    for outcome in outcomes:
        known |= {
            (outcome.subject, each.code) for each in outcome.errors if each.code not in NUMERICAL
        }
        if not (outcome.errors or outcome.skipped):
            kind = outcome.subject, outcome.task.dtype
            starts[kind], *others = sorted(filter(None, [starts.get(kind), outcome]), key=_rank)
            yield from others
        else:
            yield outcome
    names = {id(each): f"explored {key(each.task)}" for each in starts.values()}
    done = [each for each in starts.values() if journal and names[id(each)] in journal]
    yield from (journal.outcome(names[id(each)], each.task) for each in done if journal)
    waiting = [each for each in starts.values() if not (journal and names[id(each)] in journal)]
    waiting.sort(key=lambda each: each.task.position)
    for number, found in enumerate(_search_all(waiting, runner, folder), 1):
        news = [each for each in found.observations if (found.subject, each.code) not in known]
        outcome = replace(found, observations=news)
        if journal:
            journal.add(f"explored {key(outcome.task)}", outcome)
        yield outcome
        advance(number, len(waiting))


def _rank(outcome: Outcome) -> tuple[float, int]:
    return abs(math.log((outcome.task.elements + 0.01) / _BEST)), outcome.task.position


def _search_all(starts: list[Outcome], runner: Runner, folder: Path | None) -> Iterator[Outcome]:
    """A search waits for each of its inputs in turn, so each has a thread and a worker."""
    idle: SimpleQueue[Runner] = SimpleQueue()
    for part in (parts := runner.pool.parts()):
        idle.put(Runner(part, runner.settings))

    def one(start: Outcome) -> Outcome:
        own = idle.get()
        try:
            return search(own, replace(start, history=[]), folder)
        finally:
            own.pool.dismiss()
            idle.put(own)

    threads = ThreadPoolExecutor(len(parts))
    try:
        yield from threads.map(one, starts)
    finally:  # after Ctrl-C, those that still run end with their pool
        threads.shutdown(wait=False, cancel_futures=True)
