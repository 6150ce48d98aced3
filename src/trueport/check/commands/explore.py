"""`explore`: from a kernel, a reference and one example to a report."""

import os
import re
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from trueport.check import sources
from trueport.check.messages import Observation, Outcome, Task
from trueport.check.search import requests
from trueport.check.settings import ExploreSettings, PathLike, as_names
from trueport.check.workers import open_pool
from trueport.check.workers.pool import Pool
from trueport.errors import InputError
from trueport.report import Report


def explore(
    kernel: str,
    reference: str | None,
    example: str | Sequence[str],
    *,
    precision: str | None = None,
    overwrites: Sequence[str] = (),
    batched: Sequence[str] = (),
    alignment: int = 1,
    device_reference: bool = False,
    budget: int = ExploreSettings.budget,
    pin: Sequence[str] = (),
    where: str | None = None,
    huge: bool = False,
    load: Sequence[str] = (),
    backend: str = ExploreSettings.backend,
    seed: int = ExploreSettings.seed,
    timeout: float = ExploreSettings.timeout,
    max_memory: int = ExploreSettings.max_memory,
    keep: PathLike | None = ExploreSettings.keep,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Search around an example for the input that breaks a kernel.

    The arguments are the options of `trueport explore`, so functions are named by their SPEC;
    `trueport.testing.explore` takes the functions themselves. The report has one result for each
    example. Raises InputError if a SPEC, an option or an example cannot be used.
    """
    settings = ExploreSettings(
        kernel=kernel,
        reference=reference,
        example=(example,) if isinstance(example, str) else tuple(example),
        precision=precision,
        overwrites=as_names(overwrites),
        batched=as_names(batched),
        alignment=alignment,
        device_reference=device_reference,
        budget=budget,
        pin=as_names(pin),
        where=where,
        huge=huge,
        load=tuple(load),
        backend=backend,
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
        keep="" if keep is None else os.fspath(keep),
    )
    settings.validate()
    if not settings.example:
        raise InputError("--example: name at least one")
    tasks = [
        Task(sources.NAMED_EXAMPLE, spec, id=at, position=at)
        for at, spec in enumerate(settings.example)
    ]
    with open_pool(settings, [sources.NAMED_EXAMPLE, requests.ATTEMPT], 1) as pool:
        return explore_tasks(pool, settings, tasks, progress)


def explore_tasks(
    pool: Pool,
    settings: ExploreSettings,
    tasks: Sequence[Task],
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """The examples share the budget."""
    # Imported late, so that this happens while the fork server imports torch.
    from trueport.check.reporting import ReportBuilder
    from trueport.check.search.explorer import search
    from trueport.check.workers.runner import Runner

    runner, builder = Runner(pool, settings), ReportBuilder(partial(_locate, settings))
    budget, folder = (
        -(-settings.budget // len(tasks)),
        Path(settings.keep) if settings.keep else None,
    )
    show = progress or (lambda done, total: None)
    causes: dict[tuple[str, str], str] = {}
    try:
        runner.load()
        for task in tasks:
            began = time.monotonic()
            (outcome,) = runner.run_confirmed([task])
            _require_judged(outcome)
            if budget or outcome.errors or settings.pin:

                def advance(done: int, before: int = task.position * budget) -> None:
                    show(before + done, budget * len(tasks))

                outcome = search(runner, outcome, folder, budget, time.monotonic() - began, advance)
            builder.add(_joined(outcome, causes))
    except KeyboardInterrupt:
        return builder.report(interrupted=True)
    return builder.report()


def _joined(outcome: Outcome, causes: dict[tuple[str, str], str]) -> Outcome:
    """A condition that an earlier example has led to keeps its cause, and so is one finding."""

    def joined(each: Observation) -> Observation:
        condition = re.split("; right |: ", each.message)[0]
        return replace(each, cause=causes.setdefault((each.code, condition), each.cause))

    observations = [joined(each) if each.where else each for each in outcome.observations]
    return replace(outcome, observations=observations)


def _require_judged(outcome: Outcome) -> None:
    for each in outcome.observations:
        if each.code == "unsupported" and each.cause == "reference":
            reason = each.message.partition("the inputs: ")[2]
            raise InputError(f"the reference does not take the example: {reason}")
        if each.code == "unsupported" and each.message.startswith("skipped: "):
            raise InputError(f"the example was {each.message}")


def _locate(
    settings: ExploreSettings, example: Observation, task: Task
) -> tuple[str | None, str | None]:
    where = None if example.severity == "note" or example.where else "the example"
    if len(settings.example) > 1:
        where = f"{task.item}"
    if not settings.kernel:  # the caller's own functions have no name on a command line
        return where, None
    return where, shlex.join(
        ["trueport", "explore", *replace(settings, backend=settings.backend).flags()]
    )
