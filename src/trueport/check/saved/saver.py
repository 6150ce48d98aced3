"""Saving what the reference answers when it is examined as if it were the kernel."""

import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trueport.cases.model import Case
from trueport.check.examiner import Examiner
from trueport.check.messages import Done, Message, Observation, Refusal, Stage, Task
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.planner import plan_case, subject_of
from trueport.check.operators.resolver import Reference
from trueport.check.plan import Plan
from trueport.check.probes.special import without_zeros
from trueport.check.reference.answer import Answer, Outputs, RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.saved.answers import facts_of
from trueport.check.saved.archive import Packer, UnsavableError, as_array, digest
from trueport.check.saved.folder import FORMAT, file_of
from trueport.check.settings import Settings
from trueport.errors import InputError
from trueport.tensors.host import is_narrow, widen

OF_THE_PLAN = (
    *("operands", "contract", "seed", "outputs", "allows_tf32", "is_drawn", "returns_wide"),
    *("call", "extras"),
)


def question(plan: Plan, inputs: Sequence[torch.Tensor]) -> str:
    """What an answer is filed under."""
    return f"{'backward ' * plan.is_gradient}{digest(*inputs)}"


class Saver(Examiner):
    def __init__(self, settings: Settings, send: Callable[[Message], None], seat: int = 0) -> None:
        self._send = send
        super().__init__(settings, self._hear, seat)
        self.resolver.kernel = None  # it was loaded, since it may register the case's operator
        self._has_outputs = any(item.startswith("output") for item in settings.save_data)

    def examine(self, task: Task) -> Done:
        assert isinstance(task.case, Case)
        self._path = file_of(Path(self.settings.output_path), task.case)
        self._index: dict[str, Any] = {
            "format": FORMAT,
            "seed": self.settings.seed,
            "trueport": version("trueport"),
            "torch": str(torch.__version__),
            "has_outputs": self._has_outputs,
            "subject": task.case.name,
            "skipped": None,
            "plan": None,
            "answers": {},
        }
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            with zipfile.ZipFile(draft, "w") as archive:
                self._packer = Packer(archive)
                done = super().examine(task)
                self._packer.finish(self._index)
            draft.replace(self._path)
        except OSError as error:
            raise InputError(f"{self._path}: cannot write: {error.strerror}") from None
        finally:
            draft.unlink(missing_ok=True)
        return done

    def _hear(self, message: Message) -> None:
        if isinstance(message, Observation):
            if message.code == "over-budget" or message.cause == "reference":
                self._index["skipped"] = message.message.removeprefix("skipped: ")
        elif isinstance(message, Stage):
            self._send(replace(message, doing="the reference, while it is saved"))
        elif isinstance(message, Refusal):
            self._send(message)

    def _reference(self, task: Task, case: Case, arguments: Arguments) -> Reference:
        reference = super()._reference(task, case, arguments)
        self._index["subject"] = subject_of(arguments, reference, self.resolver)
        return replace(
            reference,
            planner=lambda _: self._saving(plan_case(case, arguments, reference, self.resolver)),
        )

    def _saving(self, plan: Plan) -> Plan:
        draws = [plan.draw(0), *([plan.draw(1)] if "state" in self.probes else [])]
        self._name("input", draws[0])
        if not self._has_outputs:
            raise RuntimeError("only the inputs are wanted")
        try:
            facts = {name: getattr(plan, name) for name in OF_THE_PLAN}
            facts |= {"draws": draws, "is_prepared": bool(plan.amend)}
            self._index["plan"] = self._packer.pack(facts)
        except UnsavableError as error:
            raise InputError(f"--save_data: {error}") from None
        return replace(
            plan,
            draw=lambda number: draws[number] if number < len(draws) else plan.draw(number),
            answer=self._answer,
        )

    def _answer(self, oracle: Oracle, plan: Plan, inputs: Sequence[torch.Tensor]) -> None:
        answers, asked = self._index["answers"], question(plan, inputs)
        is_first, is_new = not answers, asked not in answers
        answers.setdefault(asked, None)  # which stays if the reference refuses
        oracle.compute(plan, inputs)
        if not is_new:
            return
        self._send(Stage("the reference's further runs, which are saved", is_timed=False))
        if is_first:
            self._name("output", list(oracle.outputs.values()))
        amended = list(oracle.inputs) if digest(*oracle.inputs) != digest(*inputs) else None
        facts = self._packer.pack(facts_of(oracle) | {"inputs": amended})
        answers[asked] = {"facts": facts, "again": {}}
        vars(oracle)["again"] = partial(self._again, oracle.precision.answer, answers[asked])
        # The special probe asks this only of a kernel that gives a zero the other sign.
        has_zeros = any((widen(each) == 0).any() for each in oracle.outputs.values())
        is_probed = "special" in self.probes and not plan.is_gradient
        if is_probed and has_zeros and any(map(_has_negative_zero, inputs)):
            with suppress(RefusedError):
                Oracle(plan, without_zeros(oracle))

    def _again(
        self, oracle: Answer, saved: dict[str, Any], inputs: Sequence[torch.Tensor] | None = None
    ) -> Outputs:
        """A probe's own runs of the reference."""
        outputs = Answer.again(oracle, inputs)
        saved["again"][digest(*(inputs or ()))] = self._packer.pack(outputs)
        return outputs

    def _name(self, role: str, tensors: Sequence[torch.Tensor]) -> None:
        """Under names that a person can find, and in ATK's plain forms if those are asked for."""
        forms = {item.partition(":")[2] for item in self.settings.save_data if role in item} - {""}
        for position, tensor in enumerate(tensors):
            self._packer.add(tensor, f"{role}_{position}")
            for form in forms:
                path = self._path.with_suffix(f".{role}_{position}.{form}")
                if form == "bin":
                    as_array(tensor).tofile(path)
                else:
                    numbers = as_array(tensor.float() if is_narrow(tensor) else tensor)
                    np.savetxt(path, numbers.reshape(-1), fmt="%s")


def _has_negative_zero(tensor: torch.Tensor) -> bool:
    wide = widen(tensor).real
    return tensor.is_floating_point() and bool(((wide == 0) & wide.signbit()).any())
