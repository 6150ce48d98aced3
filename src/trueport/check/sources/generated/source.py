"""A worker judges an answer. It holds the reference, and the answer runs in a process apart."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import torch

from trueport.backends.pretence import pretending_cuda
from trueport.check.messages import Done, Judgement, Observation, Stage, Task
from trueport.check.reference.answer import RefusedError
from trueport.check.settings import JudgeSettings
from trueport.check.sources.generated.answer import process
from trueport.check.sources.generated.bench import Bench, Question
from trueport.check.sources.generated.examiner import Examiner
from trueport.check.sources.generated.hearing import Hearing
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.check.sources.generated.weakness import weakness_of
from trueport.check.workers.inheriting import pool_from_here
from trueport.check.workers.pool import Pool
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import InputError

_for_life = ExitStack()
_weaknesses: dict[Statement, str | None] = {}


def examine(task: Task, worker: Worker) -> Done:
    submission: Submission = task.item
    assert isinstance(worker.settings, JudgeSettings)
    if submission.obstacle:
        worker.send(Judgement("unjudged", Observation.of("unjudged", submission.obstacle)))
    elif submission.flaw:
        worker.send(Judgement("wrong", Observation.of("crash", submission.flaw), None, None, False))
    else:
        pool = _answers_pool(replace(worker.settings, backend=str(worker.backend.device)))
        with silenced(), torch.no_grad(), pretending_cuda():
            worker.send(_judge(submission, pool, worker, worker.settings))
    return Done()


def _judge(
    submission: Submission, pool: Pool, worker: Worker, settings: JudgeSettings
) -> Judgement:
    statement, device = submission.statement, worker.backend.device
    worker.send(Stage("the reference", is_timed=False))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            bench = _bench(statement, settings, device)
            on_device = replace(settings, backend=str(device))
            examiner = Examiner(submission, bench, pool, on_device, Path(folder), worker.send)
            hearing = Hearing(examiner, worker.backend)
            if not bench.case(Question(hearing.scales.base)).expected:
                raise InputError(f"{statement.name}: the reference returns no tensor")
            judgement = hearing.judgement()
        except (InputError, RefusedError) as error:
            is_named = isinstance(error, InputError)
            message = str(error) if is_named else f"{statement.name}: the reference raises {error}"
            return Judgement("unjudged", Observation.of("unjudged", message), blames_problem=True)
        finally:
            pool.dismiss()
    if hearing.timing:
        worker.send(hearing.timing)
    if statement not in _weaknesses:
        scales = hearing.scales
        _weaknesses[statement] = weakness_of(bench, scales.base, scales.nearest())
    return replace(judgement, weakness=_weaknesses[statement])


@cache
def _answers_pool(settings: JudgeSettings) -> Pool:
    """Opened before any reference has run, so that its processes inherit no expected value."""
    return _for_life.enter_context(pool_from_here(settings, [f"{process.__name__}:call"]))


@lru_cache(1)
def _bench(statement: Statement, settings: JudgeSettings, device: torch.device) -> Bench:
    return Bench(statement, settings, device)
