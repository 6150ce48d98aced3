"""`bisect`: from a model and one example to the smallest part that a backend gets wrong."""

import os
import shlex
from collections.abc import Sequence

from trueport.check import sources
from trueport.check.messages import Task
from trueport.check.settings import BisectSettings, PathLike, cores
from trueport.check.workers import open_pool
from trueport.report import Report


def bisect(
    model: str,
    example: str,
    *,
    backend: str = BisectSettings.backend,
    forward_only: bool = False,
    precision: str | None = None,
    load: Sequence[str] = (),
    shrink: PathLike = BisectSettings.shrink,
    seed: int = BisectSettings.seed,
    timeout: float = BisectSettings.timeout,
) -> Report:
    """Compare a compiled or exported model with eager PyTorch, and cut it down if they differ.

    The arguments are the options of `trueport bisect`. The report has one result for inference,
    and one for training if that was tried. Raises InputError if a SPEC or an option cannot be used.
    """
    settings = BisectSettings(
        model=model,
        example=example,
        backend=backend,
        forward_only=forward_only,
        precision=precision,
        load=tuple(load),
        shrink=os.fspath(shrink),
        seed=seed,
        timeout=timeout,
    )
    settings.validate()
    name, repeat = model.rpartition(":")[2], shlex.join(["trueport", "bisect", *settings.flags()])
    with open_pool(settings, [sources.MODEL], 1) as pool:
        from trueport.check.reporting import ReportBuilder
        from trueport.check.workers.runner import Runner

        runner = Runner(pool, settings, threads=cores())
        builder = ReportBuilder(
            lambda seen, task: (None, repeat if seen.severity == "error" else None)
        )
        try:
            for at, mode in enumerate(["inference", "training"][: 2 - forward_only]):
                task = Task(sources.MODEL, bool(at), id=at, position=at, name=f"{name} in {mode}")
                if not (outcome := runner.run_one(task)).skipped:
                    builder.add(outcome)
                pool.dismiss()  # a model that is a module's own has been changed
                if outcome.errors:  # training would show the same fault
                    break
        except KeyboardInterrupt:
            return builder.report(interrupted=True)
    return builder.report()
