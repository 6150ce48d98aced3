"""Examining one case at a time. This is all that a worker does."""

from collections.abc import Callable

import torch

from trueport.backends.device import Backend
from trueport.cases.model import Accuracy, Case
from trueport.check import budget
from trueport.check.messages import Done, Message, Observation, Stage, Subject, Task
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.planner import plan_case, subject_of
from trueport.check.operators.resolver import Resolver
from trueport.check.oracle.reference import RefusedError, lacks_support
from trueport.check.plan import Plan
from trueport.check.probes import PROBES
from trueport.check.settings import Settings
from trueport.check.standards import STANDARDS, standard_for
from trueport.check.trial import DeviceLostError, Trial
from trueport.errors import InputError, describe
from trueport.torch_private import always_recompile


class Examiner:
    def __init__(self, settings: Settings, send: Callable[[Message], None]) -> None:
        self.settings, self.send = settings, send
        names = PROBES if settings.probes is None else settings.probes
        for flag, given, known in (
            ("--probes", names, PROBES),
            ("--standard", filter(None, [settings.standard]), STANDARDS),
        ):
            if unknown := [name for name in given if name not in known]:
                raise InputError(
                    f"{flag}: unknown name {unknown[0]!r}; choose from {', '.join(known)}"
                )
        self.probes = {name: probe for name, probe in PROBES.items() if name in names}
        self.resolver = Resolver(settings)
        self.backend = Backend.open(settings.backend)  # after loading, which may register it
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
            self.send(Observation("crash", "error", message))
            return Done(tainted=True)

    def _examine(self, task: Task) -> Done:
        case, settings = task.case, self.settings
        assert isinstance(case, Case)
        standard = standard_for(
            Accuracy(name=settings.standard) if settings.standard else case.standard
        )
        arguments = Arguments(case, settings.seed)
        reference = self.resolver.reference(case, arguments)
        self.send(Subject(subject_of(arguments, reference, self.resolver)))
        if task.dry:
            return Done()
        for code, note in (
            ("reference-chosen", reference.note),
            ("standard-replaced", standard.note),
        ):
            if note:
                self.send(Observation(code, "note", note, cause=note))
        if excess := budget.excess(
            arguments, reference.bound, reference.is_stock, settings.max_memory
        ):
            self.send(Observation("over-budget", "warning", f"skipped: {excess}"))
            return Done(skipped=True)

        self.send(Stage("the drawing of the inputs", is_timed=False))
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

        trial = Trial(plan, self.backend, standard, self.probes, self.send)
        trial.begin(inputs)
        return self._probe(trial, task)

    def _probe(self, trial: Trial, task: Task) -> Done:
        if raised := trial.first.error:
            if self._is_out_of_scope(raised):
                return self._skip("kernel", f"the kernel is not implemented: {describe(raised)}")
            trial.report("crash", f"raised {describe(raised)}", cause=type(raised).__name__)
        elif not task.first_draw:
            for probe in self.probes.values():
                probe.examine(trial)
        elif trial.discrepancy:  # a second try only asks whether the first call is wrong, and why
            if "memory" in self.probes:
                PROBES["memory"].examine(trial)
            PROBES["values"].examine(trial)
        return Done(trial.is_incomplete, trial.is_tainted)

    def _is_out_of_scope(self, error: BaseException) -> bool:
        return lacks_support(error)

    def _expect_error(self, case: Case, plan: Plan, inputs: list[torch.Tensor]) -> Done:
        self.send(Stage("the kernel"))
        wanted = f"the case expects an error with {case.expected_error_msg!r}"
        try:
            plan.kernel([tensor.to(self.backend.device) for tensor in inputs])
            self.backend.synchronize()
        except (Exception, SystemExit) as error:
            if case.expected_error_msg not in str(error):
                message = f"raised {describe(error)}, but {wanted}"
                self.send(Observation("crash", "error", message, "other error"))
        else:
            self.send(Observation("wrong-values", "error", f"returned, but {wanted}", "no error"))
        return Done(tainted=not self.backend.is_host)

    def _skip(self, cause: str, message: str) -> Done:
        self.send(Observation("unsupported", "warning", f"skipped: {message}", cause))
        return Done(skipped=True)
