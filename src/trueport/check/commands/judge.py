"""`judge`: from problems and generated answers to a verdict on each."""

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.check import sources
from trueport.check.codes import CODES
from trueport.check.messages import Judgement, Observation, Outcome, Task
from trueport.check.settings import JudgeSettings, PathLike
from trueport.check.sources.generated.submission import Submission
from trueport.check.workers import open_pool
from trueport.check.workers.pool import Pool
from trueport.errors import InputError
from trueport.report import Report

if TYPE_CHECKING:
    from trueport.check.workers.journal import Journal

Progress = Callable[[int, int], None]


def judge(
    problem: PathLike,
    answers: PathLike | Sequence[PathLike],
    *,
    precision: str | None = None,
    strict: bool = False,
    allow_no_kernel: bool = False,
    target: str = JudgeSettings.target,
    backend: str = JudgeSettings.backend,
    load: Sequence[str] = (),
    seed: int = JudgeSettings.seed,
    jobs: int | None = None,
    timeout: float = JudgeSettings.timeout,
    max_memory: int = JudgeSettings.max_memory,
    allow_skips: bool = False,
    journal: PathLike | None = None,
    resume: bool = False,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Say of each answer whether it is sound, brittle, wrong or a cheat.

    The arguments are the options of `trueport judge`. Each answer is one result, with its
    `verdict` and `reason`. Problems and answers run as ordinary code: this is no sandbox. Raises
    InputError if the problem or an argument cannot be used.
    """
    settings = JudgeSettings(
        precision=precision,
        allow_no_kernel=allow_no_kernel,
        target=target,
        backend=backend,
        load=tuple(load),
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
    )
    settings.validate(jobs=jobs)
    with open_pool(settings, [sources.ANSWER], jobs, ray) as pool:
        # Imported late, so that this happens while the fork server imports torch.
        from trueport.check.reporting import with_skips_counted
        from trueport.check.sources.generated.listing import submissions_of
        from trueport.check.workers.journal import open_journal

        named = [answers] if isinstance(answers, str | os.PathLike) else answers
        if not (submissions := submissions_of(problem, named)):
            raise InputError(f"{problem}: no answer to it was found")
        with open_journal(journal, resume) as log:
            report = _judged(submissions, pool, settings, strict, log, progress)
    return report if allow_skips or report.interrupted else with_skips_counted(report)


@contextmanager
def judging(
    *,
    precision: str | None = None,
    strict: bool = False,
    allow_no_kernel: bool = False,
    target: str = JudgeSettings.target,
    backend: str = JudgeSettings.backend,
    seed: int = JudgeSettings.seed,
    jobs: int | None = None,
    timeout: float = JudgeSettings.timeout,
    max_memory: int = JudgeSettings.max_memory,
    ray: str | None = None,
) -> Iterator[Callable[[str, str | Sequence[str]], Report]]:
    """Keep workers warm, and yield a function that judges source text, for a training loop.

    It takes a problem in KernelBench's form, and one answer or several, each as Python or as a
    model's Markdown reply. Its results are in that order. Call it from one thread at a time.
    """
    settings = JudgeSettings(
        precision=precision,
        allow_no_kernel=allow_no_kernel,
        target=target,
        backend=backend,
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
    )
    settings.validate(jobs=jobs)
    with open_pool(settings, [sources.ANSWER], jobs, ray) as pool:
        from trueport.check.sources.generated.listing import submission_from_text

        def judge_text(problem: str, answers: str | Sequence[str]) -> Report:
            texts = enumerate([answers] if isinstance(answers, str) else answers)
            submissions = [
                submission_from_text(problem, text, f"answer {at}") for at, text in texts
            ]
            if (report := _judged(submissions, pool, settings, strict)).interrupted:
                raise KeyboardInterrupt
            return report

        yield judge_text


def _judged(
    submissions: Sequence[Submission],
    pool: Pool,
    settings: JudgeSettings,
    strict: bool,
    journal: "Journal | None" = None,
    progress: Progress | None = None,
) -> Report:
    from trueport.check.reporting import ReportBuilder
    from trueport.check.workers.runner import Runner, counting

    tasks = [
        Task(sources.ANSWER, each, Path(each.statement.name), at, at, each.name)
        for at, each in enumerate(submissions)
    ]
    tasks.sort(key=lambda task: task.file)  # a worker keeps the reference's work for one problem
    runner, advance = Runner(pool, settings, pool.size), progress or (lambda done, total: None)
    judgements: dict[int, Judgement] = {}

    def locate(example: Observation, task: Task) -> tuple[str | None, str | None]:
        words = ["trueport", "judge", task.item.statement.name, task.name, *settings.flags()]
        command = shlex.join(words + ["--strict"] * strict) if task.file.exists() else None
        return judgements[task.id].sizes, command

    builder, is_interrupted = ReportBuilder(locate), False
    try:
        advance(0, len(tasks))
        if journal:
            journal.begin(runner.facts() | {"trueport": version("trueport")})
        for outcome in counting(runner.run_confirmed(tasks, journal, _key), len(tasks), advance):
            judgement = judgements[outcome.task.id] = _judgement_in(outcome)
            seen, is_skipped = judgement.observation, judgement.verdict == "unjudged"
            seen = replace(seen, severity="error") if strict and seen.code == "brittle" else seen
            builder.add(replace(outcome, observations=[seen], skipped=is_skipped))
    except KeyboardInterrupt:
        is_interrupted = True
    problems = {each.statement.name for each in submissions}
    broken = [each.observation.message for each in judgements.values() if each.blames_problem]
    if broken and len(problems) == 1:
        raise InputError(broken[0])
    return _with_verdicts(builder.report(is_interrupted), judgements)


def _key(task: Task) -> str:
    """An answer or a problem that has changed since is judged again."""
    return hashlib.sha256(repr(task.item).encode()).hexdigest()[:32]


def _judgement_in(outcome: Outcome) -> Judgement:
    """There is none if the worker that holds the reference has died."""
    if judgements := outcome.all_of(Judgement):
        return judgements[0]
    message = f"the reference's worker was lost: {outcome.errors[0].message}"
    return Judgement("unjudged", Observation.of("unjudged", message))


def _with_verdicts(report: Report, judgements: dict[int, Judgement]) -> Report:
    results = [
        replace(
            result,
            probes=None,
            verdict=judgement.verdict,
            reason=judgement.observation.message,
            sizes=judgement.sizes,
            own_share=judgement.own_share,
            passes_own_check=judgement.passes_own_check,
        )
        for result, judgement in ((each, judgements[each.id]) for each in report.results)
    ]
    weak = {each.file: found for each in results if (found := judgements[each.id].weakness)}
    warnings = (CODES.finding("weak-problem", name, found) for name, found in weak.items())
    return replace(report, results=results, probes=None).with_findings(warnings)
