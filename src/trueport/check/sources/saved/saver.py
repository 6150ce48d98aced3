"""Saving what the reference answers when it is examined as if it were the kernel."""

import copy
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trueport.backends.library import from_start
from trueport.check.binding import is_module
from trueport.check.messages import Done, Observation, Stage, Subject, Task
from trueport.check.probes.special import without_zeros
from trueport.check.problem import Problem
from trueport.check.reference.answer import Outputs, RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.resolver import Resolved
from trueport.check.sources.case.source import examine, resolve_case
from trueport.check.sources.saved.answers import facts_of
from trueport.check.sources.saved.archive import Packer, UnsavableError, as_array, digest, question
from trueport.check.sources.saved.folder import FORMAT, PLAIN_FIELDS, file_of, has_outputs
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.host import is_narrow, widen


def save(task: Task, worker: Worker) -> Done:
    path = file_of(from_start(worker.settings.output_path), task.item)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            done = _Saver(worker, path, Packer(archive)).run(task)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    return done


class _Saver:
    def __init__(self, worker: Worker, path: Path, packer: Packer) -> None:
        self._worker, self._path, self._packer = worker, path, packer
        self._index: dict[str, Any] = {
            "format": FORMAT,
            "seed": worker.settings.seed,
            "trueport": version("trueport"),
            "torch": str(torch.__version__),
            "has_outputs": has_outputs(worker.settings.save_data),
            "subject": "",
            "skipped": None,
            "plan": None,
            "answers": {},
        }

    def run(self, task: Task) -> Done:
        code = copy.copy(self._worker.code)
        code.kernel = None  # it was loaded, since it may register the case's operator
        source = partial(examine, resolve=self._resolve, make_oracle=self._oracle)
        done = replace(self._worker, code=code, send=self._hear).run(task, source)
        self._packer.finish(self._index)
        return done

    def _hear(self, message: object) -> None:
        if isinstance(message, Subject):
            self._index["subject"] = message.name
        elif isinstance(message, Stage):
            self._worker.send(replace(message, doing="the reference, while it is saved"))
        elif isinstance(message, Observation) and (
            message.code == "over-budget" or message.cause == "reference"
        ):
            self._index["skipped"] = message.message.removeprefix("skipped: ")

    def _resolve(self, arguments: CaseArguments, worker: Worker, file: Path) -> Resolved:
        resolved = resolve_case(arguments, worker, file)
        return replace(resolved, make_problem=partial(self._problem, resolved))

    def _problem(self, resolved: Resolved) -> Problem:
        problem, reference = resolved.make_problem(), resolved.reference
        given = problem.arguments
        draws = [given.draw(number) for number in range(1 + ("state" in self._worker.probes))]
        self._name("input", draws[0])
        if not self._index["has_outputs"]:
            raise RuntimeError("only the inputs are wanted")
        # Whether a list of arguments says all about how any kernel is called.
        is_plain = not (reference and (reference.wanted or is_module(reference.bound.function)))
        facts = {name: getattr(problem, name) for name in ("operands", "contract", *PLAIN_FIELDS)}
        facts |= {"is_drawn": given.is_drawn, "is_prepared": bool(problem.amend), "draws": draws}
        facts |= {
            "call": given.named if is_plain else None,
            "extras": given.extras if is_plain else {},
        }
        try:
            self._index["plan"] = self._packer.pack(facts)
        except UnsavableError as error:
            raise InputError(f"--save_data: {error}") from None

        def redraw(number: int) -> list[torch.Tensor]:
            return draws[number] if number < len(draws) else given.draw(number)

        return replace(problem, arguments=replace(given, redraw=redraw))

    def _oracle(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ) -> Oracle:
        answers, asked = self._index["answers"], question(problem, inputs)
        if asked in answers:
            return Oracle(problem, inputs, has_relatives)
        answers[asked] = None  # which stays if the reference refuses
        oracle = _SavingOracle(problem, inputs, has_relatives)
        self._hear(Stage("the reference's further runs", is_timed=False))
        if len(answers) == 1:
            self._name("output", list(oracle.outputs.values()))
        amended = list(oracle.inputs) if digest(*oracle.inputs) != digest(*inputs) else None
        facts = self._packer.pack(facts_of(oracle) | {"inputs": amended})
        answers[asked] = {"facts": facts, "again": {}}
        oracle.saving = self._packer, answers[asked]["again"]
        # The special probe asks this only of a kernel that gives a zero the other sign.
        has_zeros = any((widen(each) == 0).any() for each in oracle.outputs.values())
        is_probed = "special" in self._worker.probes and not problem.is_gradient
        if is_probed and has_zeros and any(map(_has_negative_zero, inputs)):
            with suppress(RefusedError):  # the refusal is what is saved
                self._oracle(problem, without_zeros(oracle))
        return oracle

    def _name(self, role: str, tensors: Sequence[torch.Tensor]) -> None:
        """Under names that a person can find, and in ATK's plain forms if those are asked for."""
        items = self._worker.settings.save_data
        forms = {item.partition(":")[2] for item in items if role in item} - {""}
        for position, tensor in enumerate(tensors):
            self._packer.add(tensor, f"{role}_{position}")
            for form in forms:
                path = self._path.with_suffix(f".{role}_{position}.{form}")
                if form == "bin":
                    as_array(tensor).tofile(path)
                else:
                    numbers = as_array(tensor.float() if is_narrow(tensor) else tensor)
                    np.savetxt(path, numbers.reshape(-1), fmt="%s")


class _SavingOracle(Oracle):
    """Once its facts are saved, so are a probe's own runs of the reference."""

    saving: tuple[Packer, dict[str, Any]] | None = None

    def again(self, inputs: Sequence[torch.Tensor] | None = None, seed: int = 0) -> Outputs:
        outputs = super().again(inputs, seed)
        if self.saving and not seed:
            packer, runs = self.saving
            runs[digest(*(inputs or ()))] = packer.pack(outputs)
        return outputs


def _has_negative_zero(tensor: torch.Tensor) -> bool:
    wide = widen(tensor).real
    return tensor.is_floating_point() and bool(((wide == 0) & wide.signbit()).any())
