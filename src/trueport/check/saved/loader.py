"""Examining a kernel against saved answers, with no reference on this machine."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch

from trueport.cases.model import Case
from trueport.check.examiner import Examiner
from trueport.check.messages import Done, Observation, Task
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.planner import contract_of, plan_case, subject_of, with_kernel
from trueport.check.operators.resolver import Reference
from trueport.check.plan import Plan
from trueport.check.reference.answer import NOT_SAVED, RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.saved.answers import restore, written_to
from trueport.check.saved.archive import digest, unpack
from trueport.check.saved.folder import damage_refused, file_of, read_index
from trueport.check.saved.saver import OF_THE_PLAN, question
from trueport.errors import InputError
from trueport.tensors.host import narrowed, signature


class Loader(Examiner):
    def examine(self, task: Task) -> Done:
        assert isinstance(task.case, Case)
        assert self.settings.load_data
        folder = Path(self.settings.load_data)
        self._index = read_index(folder, task.case, self.settings.seed)
        self._path, self._has_missed = file_of(folder, task.case), False
        with ExitStack() as stack:
            with damage_refused(self._path):
                self._archive = stack.enter_context(zipfile.ZipFile(self._path))
            done = super().examine(task)
        if self._has_missed:
            message = "some probes were cut short: no answer is saved for the inputs that they try"
            self.send(Observation.of("unsupported", message, "not saved"))
        return done

    def _reference(self, task: Task, case: Case, arguments: Arguments) -> Reference:
        with damage_refused(self._path):
            subject, skipped, packed = (self._index[key] for key in ("subject", "skipped", "plan"))
            is_callable = packed and dict(packed["dict"])["call"] is not None
        note = f"the reference's answers are those saved in {self._path.parent}"
        if skipped or not packed:
            return Reference.planned(subject, note, partial(_skip, skipped))
        if self.resolver.kernel and is_callable:
            subject = self.resolver.kernel_name(arguments.call, len(arguments.tensors)) or subject
            return Reference.planned(subject, note, self._from_saved)
        own = super()._reference(task, case, arguments)  # the operator itself, or a module
        return Reference.planned(
            subject_of(arguments, own, self.resolver),
            note,
            lambda _: self._with_saved(
                plan_case(case, arguments, own, self.resolver), bool(own.planner)
            ),
        )

    def _from_saved(self, subject: str) -> Plan:
        saved = self._unpack(self._index["plan"])
        with damage_refused(self._path):
            facts = {name: saved[name] for name in OF_THE_PLAN}
            plan = Plan(subject, draw=_drawing(saved), reference=_absent, kernel=_absent, **facts)
        count = len(plan.operands)
        kernel = self.resolver.bind_with_extras(plan.call or (), plan.extras, count)
        contract = contract_of(kernel, kernel)
        if not contract.is_registered:
            contract = replace(plan.contract, is_binding=False, is_registered=False)
        plan = replace(plan, contract=contract, answer=self._answer)
        if not kernel.destinations:
            return with_kernel(plan, kernel)
        oracle = Oracle(plan, plan.draw(0))
        results = [each for key, each in oracle.outputs.items() if not key.is_operand]
        results = narrowed(results, oracle.inputs) if plan.returns_wide else results
        plan = with_kernel(replace(plan, reference=lambda _: results), kernel)  # for their shapes
        answer = partial(self._answer, destinations=range(count, len(plan.operands)))
        return replace(plan, reference=_absent, answer=answer)

    def _with_saved(self, plan: Plan, own_executor: bool) -> Plan:
        saved = self._unpack(self._index["plan"])
        draw = _drawing(saved)
        mine, theirs = (list(map(signature, each(0))) for each in (plan.draw, draw))
        # An executor must get its inputs prepared, or not, as it expects them.
        is_unlike = own_executor and saved["is_prepared"] != bool(plan.amend)
        if mine != theirs or (is_unlike and digest(*plan.draw(0)) != digest(*draw(0))):
            raise InputError(
                f"the inputs in {self._path} are not those that the operator takes here; "
                "use the same --plugin on both machines, or name the kernel with --kernel"
            )
        wide = saved["returns_wide"]
        return replace(plan, draw=draw, reference=_absent, answer=self._answer, returns_wide=wide)

    def _answer(
        self,
        oracle: Oracle,
        plan: Plan,
        inputs: Sequence[torch.Tensor],
        destinations: range = range(0),
    ) -> None:
        """`destinations` are the operands that this kernel has beyond the reference's."""

        def own(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            return [each for slot, each in enumerate(tensors) if slot not in destinations]

        with damage_refused(self._path):
            answers, asked = self._index["answers"], question(plan, own(inputs))
            self._has_missed |= asked not in answers
            if not answers.get(asked):
                raise RefusedError(NOT_SAVED)
            facts, again = self._unpack(answers[asked]["facts"]), answers[asked]["again"]
            amended = iter(facts["inputs"] or own(inputs))
            oracle.plan = plan
            oracle.inputs = [
                e if at in destinations else next(amended) for at, e in enumerate(inputs)
            ]
            filled = range(0) if plan.is_gradient else destinations
            restore(oracle, facts, filled)
        vars(oracle)["again"] = lambda inputs=(): written_to(
            filled, self._unpack(again[digest(*own(inputs))])
        )

    def _unpack(self, packed: Any) -> Any:
        with damage_refused(self._path):
            return unpack(packed, self._archive)


def _drawing(saved: dict[str, Any]) -> Any:
    draws = saved["draws"]
    return lambda number: draws[min(number, len(draws) - 1)]


def _absent(tensors: Sequence[torch.Tensor]) -> NoReturn:
    raise NotImplementedError("only the reference's saved answers are here")


def _skip(reason: str | None, subject: str) -> NoReturn:
    raise RuntimeError(f"it was skipped when the answers were saved: {reason}")
