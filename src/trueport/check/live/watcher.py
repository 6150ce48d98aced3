"""Checking each distinct call of a running program, on copies of its real inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import torch

from trueport.backends.registry import open_backend
from trueport.cases.model import Case
from trueport.check import budget
from trueport.check.kept.call import KeptCall, UnfitError, members_of
from trueport.check.kept.description import describe_call
from trueport.check.kept.planner import plan_call
from trueport.check.known import excused
from trueport.check.live.examination import Send, examine_plan, outcome_of
from trueport.check.live.isolation import apart
from trueport.check.live.libraries import libraries_behind
from trueport.check.live.listener import Listener
from trueport.check.live.omissions import omissions
from trueport.check.messages import Done, Observation, Task
from trueport.check.operators.loading import UserCode
from trueport.check.pool.scheduler import Outcome
from trueport.check.pool.sites import open_site
from trueport.check.probes import choose_probes
from trueport.check.reference.answer import RefusedError, lacks_support
from trueport.check.settings import Settings, exactly
from trueport.check.shrinking.saving import save
from trueport.check.tally import Tally
from trueport.check.trial.trial import DeviceLostError
from trueport.report import Report
from trueport.torch_private import Overload, find_operator

# The others would try data and layouts that the program does not have.
_PROBES = "values", "memory", "contract"


class Watcher:
    """A context manager. `report` is complete once it has been left."""

    def __init__(
        self, settings: Settings, folder: Path | None, alert: Callable[[str], None] | None
    ) -> None:
        self.report = Report()
        self._settings, self._folder, self._alert = settings, folder, alert
        self._tally = Tally(self._locate, in_order_of_cases=True)
        self._listener = Listener(self._check)
        self._backends: dict[int, str] = {}  # by the number of the call
        self._unfit: set[str] = set()
        self._open = cache(open_backend)
        self._has_alerted = False
        user = UserCode()
        for library in settings.load:
            user.load("--load", library)
        apart(partial(self._probes, settings.backend or "cpu"))  # refuses bad names before the run

    def __enter__(self) -> Self:
        self._listener.__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        self._listener.__exit__(kind, *details)  # type: ignore[no-untyped-call]
        interrupted = kind is KeyboardInterrupt
        try:
            if self._folder and not interrupted:
                self._tally.save_errors(self._save)
        finally:
            report = self._tally.report(interrupted)
            self.report = report.with_findings(omissions(self._listener, self._unfit))

    def _check(self, operator: Overload, args: Any, kwargs: dict[str, Any], place: str) -> None:
        number, values = len(self._backends), members_of([*args, *kwargs.values()])
        try:
            call = KeptCall.dispatched(operator, args, kwargs)
            case = Case.model_validate(describe_call(call, number, place))
        except UnfitError:
            self._unfit.add(operator.name())
            return
        own = _device_of(values)
        backend = self._backends[number] = self._settings.backend or own
        examine = partial(self._examine, call, backend, is_its_own=backend == own)
        task = Task(Path("the program"), case, number)
        outcome = apart(partial(outcome_of, task, operator.name(), examine))
        outcome.observations = [
            excused(outcome.subject, each, backend) for each in outcome.observations
        ]
        if outcome.errors:  # the fault may need this very data
            exact = Case.model_validate(describe_call(call, number, place, keeps_floats=True))
            outcome.task = replace(task, case=exact)
            self._raise_the_alarm(outcome, place)
        self._tally.add(outcome)

    def _examine(self, call: KeptCall, name: str, send: Send, is_its_own: bool) -> Done:
        sizes = [(each.numel(), each.dtype) for each in call.tensors]
        if excess := budget.excess_of(sizes, self._settings.max_memory):
            send(Observation.of("over-budget", f"skipped: {excess}"))
            return Done(skipped=True)
        backend = self._open(name)
        torch.backends.cudnn.allow_tf32 = False
        plan = plan_call(call, backend.device, self._settings.seed)
        # If the program's own call raises, the program will say so itself.
        is_out_of_scope = (lambda error: True) if is_its_own else lacks_support
        try:
            return examine_plan(plan, backend, self._probes(name), send, is_out_of_scope)
        except RefusedError as error:
            message = f"skipped: the reference does not take the inputs: {error}"
            send(Observation.of("unsupported", message, "reference"))
            return Done(skipped=True)
        except DeviceLostError as error:
            send(Observation.of("crash", f"the kernel left its device unusable: {error}"))
            return Done()

    def _probes(self, backend: str) -> Sequence[str]:
        opened = self._open(backend)
        usual = [name for name in _PROBES if name in (opened.probes or _PROBES)]
        return list(choose_probes(self._settings.probes or usual, opened))

    def _raise_the_alarm(self, outcome: Outcome, place: str) -> None:
        """At once, since the program may run for hours, or die of the fault."""
        if self._alert and not self._has_alerted:
            self._has_alerted = True
            self._alert(f"{outcome.errors[0].code} in {outcome.subject}, at {place}")

    def _locate(self, example: Observation, task: Task) -> tuple[str, str | None]:
        assert isinstance(task.case, Case)
        place = task.case.origin.where if task.case.origin else ""
        return f"{place} ({task.case.summary})".strip(), None

    def _save(self, subject: str, error: Observation, task: Task) -> tuple[Path, ...]:
        """In workers, since a kernel that trusts its shapes may not survive smaller ones."""
        assert self._folder
        backend = self._backends[task.position]
        settings = replace(
            self._settings,
            reference=exactly(subject),
            load=(
                *self._settings.load,
                *libraries_behind(find_operator(exactly(subject)), backend),
            ),
            backend=backend,
            probes=tuple(self._probes(backend)),
        )
        with open_site(settings) as site:
            return save(subject, error, task, self._folder, site.scheduler(settings).run_alone)


def _device_of(values: Sequence[Any]) -> str:
    devices = (each.device if isinstance(each, torch.Tensor) else each for each in values)
    others = (each for each in devices if isinstance(each, torch.device) and each.type != "cpu")
    return str(next(others, "cpu"))
