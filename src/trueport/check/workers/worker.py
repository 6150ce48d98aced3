"""What every worker does with a task: ask its source for a problem, and run the probes on that."""

import os
import pkgutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from typing_extensions import Self

from trueport.backends.base import Backend, open_backend, select_device
from trueport.backends.triton.detection import (
    advising_emulation,
    before_import_of_triton,
)
from trueport.check.messages import Done, Observation, Send, Subject, Task
from trueport.check.probes import choose_probes, meta, run_probes, timing
from trueport.check.problem import Problem
from trueport.check.reference.answer import Answer, RefusedError, lacks_support
from trueport.check.settings import Settings
from trueport.check.standards import STANDARDS, Standard
from trueport.check.trial.trial import DeviceLostError, Probe, Trial
from trueport.check.workers.user_code import UserCode
from trueport.errors import InputError, log_error

REFUSED = "the reference does not take the inputs: "
INCOMING = "grad_output"  # in `overwrites`, the gradients that the backward pass is given

Source = Callable[[Task, "Worker"], Done]


@dataclass(frozen=True)
class Worker:
    settings: Settings
    code: UserCode
    backend: Backend
    probes: dict[str, Probe]
    send: Send = lambda message: None

    @classmethod
    def open(cls, settings: Settings, rank: int | None = None) -> Self:
        """Load what the settings name. Workers of different ranks get different devices."""

        def device() -> str:
            return settings.backend if rank is None else select_device(settings.backend, rank)

        device()  # the user's code may allocate as it loads
        settings, code = _load(settings)
        standards = [*STANDARDS, *code.plugins.keys("comparer")]
        if settings.standard and settings.standard not in standards:
            known = ", ".join(standards)
            raise InputError(f"--standard: unknown name {settings.standard!r}; choose from {known}")
        backend = open_backend(device())  # loading may have registered it
        return cls(settings, code, backend, choose_probes(settings, backend))

    def run(self, task: Task, source: Source | None = None) -> Done:
        try:
            with advising_emulation(), self.backend.hosting():
                return (source or _source_named(task.source))(task, self)
        except RefusedError as error:
            return self.skip(f"{REFUSED}{error}", "reference")
        except DeviceLostError as error:
            message = f"the kernel left its memory or device unusable: {error}"
            self.send(Observation.of("crash", message, "device"))
            return Done(tainted=True)

    def examine(
        self,
        task: Task,
        problem: Problem,
        *,
        standard: Standard | None = None,
        make_trial: Callable[..., Trial] = Trial,
        is_out_of_scope: Callable[[BaseException], bool] = lacks_support,
        tainting: Collection[str] = (),
    ) -> Done:
        """An error of the kernel that is out of scope skips the task, and does not fail it.

        After a finding with one of the codes in `tainting`, the process runs nothing more.
        """
        if not task.name:
            self.send(Subject(problem.subject))
        problem = self.prepared(problem)
        inputs = problem.arguments.draw(task.first_draw)
        if self.backend.device.type == "meta":
            return meta.examine(problem, inputs, self.send)
        trial = make_trial(problem, self.backend, standard or Standard(), self.probes, self.send)
        try:
            trial.begin(inputs)
        except RefusedError as error:
            if problem.has_reference:
                raise
            return self.skip(f"the kernel does not take the inputs: {error}", "kernel")
        done = run_probes(trial, bool(task.first_draw), is_out_of_scope)
        is_unmoved = problem.reference_device == self.backend.device and not self.backend.translates
        if problem.is_own_reference and is_unmoved and not done.skipped:
            cause = "" if self.backend.is_host else "device"
            self.send(Observation.of("own-reference", "values had no independent reference", cause))
        if self.settings.time and not (done.skipped or trial.has_failed):
            timing.examine(trial, bool(self.settings.kernel), task.least_speed[1])
        return replace(done, tainted=done.tainted or any(map(trial.has_reported, tainting)))

    def prepared(self, problem: Problem) -> Problem:
        """A source's problem, with its reference on the device if it is to be or has to be."""
        has_device = self.backend.device.type not in ("cpu", "meta")
        if has_device and (self.settings.device_reference or _refuses_the_host(problem)):
            problem = problem.with_reference_on(self.backend.device)
        return self.as_stated(problem)

    def as_stated(self, problem: Problem) -> Problem:
        """With what the settings say of the kernel, which holds on other arguments too.

        Raises InputError for an unknown parameter.
        """
        overwrites = self.settings.overwrites
        parameters = [each for each in overwrites if each != INCOMING or each in problem.parameters]
        return replace(
            problem,
            overwrites_incoming=problem.overwrites_incoming or INCOMING in overwrites,
            alignment=self.settings.alignment,
            precision=problem.precision or self.settings.precision,
            scratch=problem.scratch | problem.slots_of(parameters, "overwrites"),
            batched=problem.batched | problem.slots_of(self.settings.batched, "batched"),
            with_arguments=lambda arguments: self.as_stated(problem.with_arguments(arguments)),
        )

    def skip(self, reason: str, cause: str = "", code: str = "unsupported") -> Done:
        self.send(Observation.of(code, f"skipped: {reason}", cause))
        return Done(skipped=True)


def _refuses_the_host(problem: Problem) -> bool:
    """A reference of the user's own, that is. What PyTorch refuses could be fatal on a device."""
    reference = problem.callees[1]
    is_stock = str(getattr(reference, "__module__", None) or "torch").startswith("torch")
    if problem.is_own_reference or problem.reference_device.type != "cpu":
        return False
    if is_stock and getattr(reference, "namespace", "aten") == "aten":
        return False
    try:
        Answer(problem, problem.arguments.tensors)
    except RefusedError as error:
        log_error("the reference on the host", error)
        return True
    return False


def _load(settings: Settings) -> tuple[Settings, UserCode]:
    """A kernel whose code imports Triton gets the emulator, unless there is a GPU or a choice."""
    with advising_emulation(), ExitStack() as stack:

        def emulate() -> None:
            nonlocal settings
            settings = settings if settings.emulates else replace(settings, backend="triton")
            stack.enter_context(open_backend(settings.backend).hosting())

        if settings.emulates:
            emulate()
        elif settings.kernel and settings.backend == "cpu":
            stack.enter_context(before_import_of_triton(emulate))
        code = UserCode(settings)
    return settings, code


@contextmanager
def silenced() -> Iterator[None]:
    """Thousands of odd calls draw thousands of warnings, many from C++."""
    saved = [os.dup(stream) for stream in (1, 2)]
    with Path(os.devnull).open("w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in enumerate(saved, 1):
            os.dup2(original, stream)
            os.close(original)


def tell_version(task: Task, worker: Worker) -> Done:
    worker.send(str(torch.__version__))
    return Done()


def tell_digests(task: Task, worker: Worker) -> Done:
    worker.send(worker.code.digests())
    return Done()


_source_named: Callable[[str], Source] = cache(pkgutil.resolve_name)
