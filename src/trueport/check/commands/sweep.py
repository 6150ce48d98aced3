"""`sweep`: from the names of operators, or a library, to a report."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from trueport.check import sources
from trueport.check.codes import CODES
from trueport.check.messages import Task
from trueport.check.search.requests import ATTEMPT
from trueport.check.settings import PathLike, SweepSettings, require_file
from trueport.check.workers import open_pool
from trueport.errors import InputError
from trueport.report import Report
from trueport.tensors.dtypes import chosen_dtypes


def sweep(
    operators: Sequence[str] = (),
    *,
    load: Sequence[str] = (),
    examples: Sequence[str] = (),
    tests: Sequence[PathLike] = (),
    backend: str = SweepSettings.backend,
    probes: Sequence[str] | None = None,
    dtypes: Sequence[str] = (),
    calls: int = SweepSettings.calls,
    allow_skips: bool = False,
    explore: bool = False,
    budget: int = SweepSettings.budget,
    seed: int = SweepSettings.seed,
    jobs: int | None = None,
    timeout: float = SweepSettings.timeout,
    shrink: PathLike | None = None,
    journal: PathLike | None = None,
    resume: bool = False,
    ray: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Run the probes on registered operators, with no case file.

    The arguments are the options of `trueport sweep`. The report has one result for each operator,
    and those that got no valid call are skipped. `progress` is called with the steps done and
    their total, which start again at each stage. Raises InputError as `check` does.
    """
    settings = SweepSettings(
        op=(operators,) if isinstance(operators, str) else tuple(operators),
        load=tuple(load),
        examples=tuple(map(str, examples)),
        tests=tuple(map(str, tests)),
        backend=backend,
        probes=None if probes is None else tuple(probes),
        dtype=chosen_dtypes(dtypes),
        calls=calls,
        explore=explore,
        budget=budget,
        seed=seed,
        timeout=timeout,
    )
    settings.validate(jobs=jobs, calls=calls)
    for script in settings.examples:
        require_file(Path(script), "--examples")
    for path in settings.tests:
        if not Path(path).exists():
            raise InputError(f"--tests {path}: no such file or folder")
        if not find_spec("pytest"):
            raise InputError("--tests: this needs pytest")

    advance = progress or (lambda done, total: None)

    with ExitStack() as stack:
        needed = [sources.SAMPLE, sources.CASE, *[ATTEMPT] * explore]
        pool = stack.enter_context(open_pool(settings, needed, jobs, ray))
        # Imported late, so that this happens while the fork server imports torch.
        from trueport.check.reporting import with_skips_counted
        from trueport.check.search.shrinking import make_folder
        from trueport.check.sources.sweep.reporting import SweepReportBuilder
        from trueport.check.sources.sweep.run import Collector, sample_task, save_sample
        from trueport.check.sources.sweep.samples import Scope, keys_of
        from trueport.check.workers.journal import open_journal
        from trueport.check.workers.runner import Runner, counting

        if folder := None if shrink is None else Path(shrink):
            make_folder(folder)
        runner, builder = Runner(pool, settings, pool.size), SweepReportBuilder(settings)
        log = stack.enter_context(open_journal(journal, resume))
        try:
            facts = runner.facts() if log else {}
            (scope,) = runner.run_one(Task(sources.SCOPE, dry=True)).all_of(Scope)
            if log:
                log.begin(facts)
            builder.operators = scope.operators
            if settings.load and backend == "cpu":
                # Guesses crash often. The libraries are known to load, so workers can inherit them.
                pool.preload(settings.load)
            samples = (collector := Collector(runner, advance)).samples(scope, settings)
            pool.dismiss()  # PyTorch's tables change its global settings
            tasks, keys = [sample_task(*each) for each in enumerate(samples)], keys_of(samples)

            def key(task: Task) -> str:
                return keys[task.position]

            outcomes = counting(runner.run_confirmed(tasks, log, key), len(tasks), advance)
            if explore:
                from trueport.check.search.spreading import explored

                outcomes = explored(outcomes, runner, folder, log, advance, key)
            for outcome in outcomes:
                builder.add(outcome)
            if folder:
                builder.save_errors(partial(save_sample, folder=folder, runner=runner))
        except KeyboardInterrupt:
            return builder.report(interrupted=True)
    message = "no test there called a swept operator; see whether pytest can run them"
    idle = [CODES.finding("no-valid-call", each, message) for each in collector.idle_tests]
    report = builder.report().with_findings(idle)
    return report if allow_skips else with_skips_counted(report)
