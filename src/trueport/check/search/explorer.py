"""One search: from the outcome of an example to that of all the inputs around it."""

import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from trueport.check.messages import Observation, Outcome, Task
from trueport.check.search.inquiry import Inquiry
from trueport.check.search.kept import Kept
from trueport.check.search.maps import map_sizes
from trueport.check.search.plan import Plan
from trueport.check.search.requests import CALL, LEARN, Learned, Lesson, Start
from trueport.check.search.space import Variation
from trueport.check.search.tester import Result, Tester
from trueport.check.search.wording import coverage
from trueport.check.settings import ExploreSettings
from trueport.check.workers.runner import Runner

_LEAST_SECONDS = 3.0  # that a call may take
_MOST_FATAL_CALLS = 12


def search(
    runner: Runner,
    example: Outcome,
    folder: Path | None = None,
    budget: int | None = None,
    seconds: float = 0.0,
    advance: Callable[[int], None] = lambda done: None,
) -> Outcome:
    """Failures and their scripts are kept in `folder`. The example has taken `seconds`."""
    budget = runner.settings.budget if budget is None else budget
    began, start = time.monotonic() - seconds, Start(example.task, uuid.uuid4())
    lesson = Lesson(start, max(_LEAST_SECONDS, 5 * seconds), is_wanted=budget > 0)
    learned, deaths = _learn(runner, lesson)
    if learned is None:
        message = "no other input was tried, since calls near the example end the process"
        return replace(example, observations=[*example.observations, _unexplored(message)])
    # A hang is told from a slow kernel by what the example took, compilation and all.
    limit = max(_LEAST_SECONDS, 3 * (time.monotonic() - began))
    tester = Tester(runner, start, learned, limit)
    inquiry = Inquiry(tester, plan := Plan(learned.space, budget, runner.settings.seed))
    kept = Kept(folder, example.subject, example.task.id, learned.space) if folder else None
    first = list(chain(*kept.read())) if kept and budget else []
    inquiry.begin_with(example.errors, may_vary=budget > 0)
    # Kept failures come on top of the budget: one that is not tried would be forgotten.
    results = _try_all(first, inquiry, len(first), lambda done: None)
    is_whole = budget > 0 and not (first and inquiry.is_over)
    results += _try_all(plan, inquiry, budget, advance)
    observations = [each for each in example.observations if each.severity != "error"]
    observations += inquiry.observations(kept, is_whole)
    # Standing in for its reference, the kernel has refused those inputs, so none was tried again.
    if deaths and learned.is_own_reference and isinstance(runner.settings, ExploreSettings):
        message = (
            f"while the legal inputs were learned, {deaths[0]}, so such inputs were left out; "
            "with no reference, nothing shows whether they are legal"
        )
        observations.append(Observation.of("doubtful-input", message, "learning"))
    if any(each.verdict in ("passed", "failed") for each in results[1:]):
        note = Observation.of("explored", coverage(learned.space, results))
        if not example.errors:  # those are passed over in other inputs, which would show as right
            verdicts = ((each.variation.sizes, each.verdict) for each in results)
            note = replace(note, size_map=map_sizes(learned.space, verdicts))
        observations.append(note)
    elif budget and not inquiry.is_over:
        observations.append(_unexplored(coverage(learned.space, results[1:])))
    return replace(example, observations=observations)


def _learn(runner: Runner, lesson: Lesson) -> tuple[Learned | None, list[str]]:
    """A call that ends one process is passed over in the next. Also says how each has ended."""
    deaths: list[str] = []
    while len(lesson.fatal_calls) < _MOST_FATAL_CALLS:
        outcome = runner.run_one(Task(LEARN, lesson, name="lesson"))
        fatal = [e.message.rpartition(f" in {CALL}") for e in outcome.errors if CALL in e.message]
        if not fatal:
            return next(iter(outcome.all_of(Learned)), None), deaths
        deaths += [how for how, _, _ in fatal]
        lesson = replace(lesson, fatal_calls=(*lesson.fatal_calls, *(int(n) for *_, n in fatal)))
    return None, deaths


def _try_all(
    variations: Iterable[Variation], inquiry: Inquiry, budget: int, advance: Callable[[int], None]
) -> list[Result]:
    results: list[Result] = []
    for variation in filter(inquiry.is_open, islice(variations, 20 * budget)):
        if inquiry.is_over or len(results) == budget:
            break
        results.append(inquiry.examine(variation))
        inquiry.plan.note(results[-1])
        advance(len(results))
    return results


def _unexplored(message: str) -> Observation:
    return Observation.of("explored", message, "nothing")
