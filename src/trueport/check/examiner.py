"""Examining one case at a time. This is all that a worker does."""

from collections.abc import Callable

import torch

from trueport.atk.standards import comparer
from trueport.backends.registry import open_backend
from trueport.backends.seats import take_seat
from trueport.cases.model import Accuracy, Case
from trueport.cases.writer import spell_for_plugins
from trueport.check import budget
from trueport.check.executors.planner import executor_for
from trueport.check.messages import Done, Message, Observation, Stage, Subject, Task
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.planner import plan_case, subject_of
from trueport.check.operators.resolver import Reference, Resolver
from trueport.check.plan import Plan
from trueport.check.probes import choose_probes, meta, run_probes, timing
from trueport.check.reference.answer import RefusedError
from trueport.check.settings import Settings
from trueport.check.standards import STANDARDS, Standard, standard_for
from trueport.check.trial.trial import DeviceLostError, Trial, on_device
from trueport.errors import InputError, describe
from trueport.torch_private import always_recompile


class Examiner:
    def __init__(self, settings: Settings, send: Callable[[Message], None], seat: int = 0) -> None:
        self.settings, self.send = settings, send
        self.resolver = Resolver(settings)
        standards = [*STANDARDS, *self.resolver.plugins.keys("comparer")]
        if settings.standard and settings.standard not in standards:
            known = ", ".join(standards)
            raise InputError(f"--standard: unknown name {settings.standard!r}; choose from {known}")
        # After loading, which may register the device.
        self.backend = open_backend(take_seat(settings.backend, seat))
        self.probes = choose_probes(settings.probes, self.backend)
        always_recompile()

    def examine(self, task: Task) -> Done:
        try:
            return self._examine(task)
        except InputError as error:
            if not isinstance(task.case, Case):
                raise
            raise InputError(f"{task.file}: case {task.case.id}: {error}") from None
        except RefusedError as error:
            return self._skip("reference", f"the reference does not take the inputs: {error}")
        except DeviceLostError as error:
            message = f"the kernel left its memory or device unusable: {error}"
            self.send(Observation.of("crash", message))
            return Done(tainted=True)

    def _examine(self, task: Task) -> Done:
        case, settings = task.case, self.settings
        assert isinstance(case, Case)
        accuracy = Accuracy(name=settings.standard) if settings.standard else case.standard
        if plugin := self.resolver.plugins.find("comparer", accuracy.name, task.file):
            standard = Standard(
                accuracy.name, comparer(plugin, spell_for_plugins(case)), is_plugin=True
            )
        else:
            standard = standard_for(accuracy.name, accuracy.options)
        arguments = Arguments(case, settings.seed)
        reference = self._reference(task, case, arguments)
        self.send(Subject(subject_of(arguments, reference, self.resolver)))
        if task.dry:
            return Done()
        for code, note in (
            ("reference-chosen", reference.note),
            ("standard-replaced", standard.note),
        ):
            if note:
                self.send(Observation.of(code, note, cause=note))
        if excess := budget.excess(
            arguments, reference.bound, reference.is_stock, settings.max_memory
        ):
            self.send(Observation.of("over-budget", f"skipped: {excess}"))
            return Done(skipped=True)

        # An executor runs already, and may hang.
        self.send(Stage("the drawing of the inputs", is_timed=bool(reference.planner)))
        try:
            plan = plan_case(case, arguments, reference, self.resolver)
            inputs = plan.draw(task.first_draw)
        except InputError:
            raise
        except Exception as error:  # a module's constructor, or a reference asked for its shapes
            if case.expected_error_msg and case.expected_error_msg in str(error):
                return Done(skipped=bool(self.resolver.kernel))
            raise RefusedError(describe(error)) from None
        if case.expected_error_msg:
            return self._expect_error(case, plan, inputs)

        if self.backend.device.type == "meta":
            return meta.examine(plan, inputs, self.send)
        parts = plan, self.backend, standard, self.probes, self.send
        trial = Trial(*parts)
        if task.script_for:
            from trueport.check.shrinking.callees import Callees
            from trueport.check.shrinking.witness import Witness

            trial = Witness(*parts, task.script_for, Callees(case, settings, plan, reference.bound))
        trial.begin(inputs)
        done = run_probes(trial, bool(task.first_draw))
        if settings.time and not (done.skipped or trial.has_failed):
            self._time(trial, case)
        return done

    def _reference(self, task: Task, case: Case, arguments: Arguments) -> Reference:
        executor = executor_for(case, arguments, self.resolver, task.file)
        return executor or self.resolver.reference(case, arguments)

    def _time(self, trial: Trial, case: Case) -> None:
        if measured := timing.measure(trial, on_one_device=bool(self.settings.kernel)):
            self.send(measured)
            if case.least_speed and measured.ratio < (least := case.least_speed[1]):
                message = f"runs at {measured.ratio:.3g} times the reference's speed"
                trial.report(
                    "too-slow", f"{message}; standard.perf asks for {least:g} in each case"
                )

    def _expect_error(self, case: Case, plan: Plan, inputs: list[torch.Tensor]) -> Done:
        if self.backend.translates or self.backend.device.type == "meta":
            return self._skip(
                "error", "the case expects an error, which this backend words otherwise"
            )
        self.send(Stage("the kernel"))
        wanted = f"the case expects an error with {case.expected_error_msg!r}"
        try:
            on_device(plan.kernel, self.backend)(
                [tensor.to(self.backend.device) for tensor in inputs]
            )
            self.backend.synchronize()
        except (Exception, SystemExit) as error:
            if case.expected_error_msg not in str(error):
                message = f"raised {describe(error)}, but {wanted}"
                self.send(Observation.of("crash", message, "other error"))
        else:
            self.send(Observation.of("wrong-values", f"returned, but {wanted}", "no error"))
        return Done(tainted=not self.backend.is_host)

    def _skip(self, cause: str, message: str) -> Done:
        self.send(Observation.of("unsupported", f"skipped: {message}", cause))
        return Done(skipped=True)
