"""Examining a kernel against saved answers, with no reference on this machine."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

import torch

from trueport.backends.library import from_start
from trueport.check.messages import Done, Observation, Task
from trueport.check.problem import THE_REFERENCE, OfTensors, Problem, make_problem
from trueport.check.reference.answer import NOT_SAVED, RefusedError
from trueport.check.reference.oracle import Oracle
from trueport.check.sources.case import source as case_source
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.sources.case.resolver import Resolved, operator_name
from trueport.check.sources.saved.answers import SavedOracle
from trueport.check.sources.saved.archive import digest, question, unpack
from trueport.check.sources.saved.folder import PLAIN_FIELDS, damage_refused, file_of, read_index
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.arguments import Arguments
from trueport.tensors.host import Function, narrowed, signature


def examine(task: Task, worker: Worker) -> Done:
    folder = from_start(worker.settings.load_data or "")
    index, path = read_index(folder, task.item, worker.settings.seed), file_of(folder, task.item)
    with damage_refused(path):
        archive = zipfile.ZipFile(path)
    with archive:
        saved = _Saved(path, index, archive)
        source = partial(case_source.examine, resolve=saved.resolve, make_oracle=saved.oracle)
        done = worker.run(task, source)
    if saved.has_missed:
        message = "some probes were cut short: no answer is saved for the inputs that they try"
        worker.send(Observation.of("unsupported", message, "not saved"))
    return done


class _Saved:
    def __init__(self, path: Path, index: dict[str, Any], archive: zipfile.ZipFile) -> None:
        self._path, self._index, self._archive = path, index, archive
        self._destinations = range(0)  # the operands that this kernel has beyond the reference's
        self.has_missed = False

    def resolve(self, arguments: CaseArguments, worker: Worker, file: Path) -> Resolved:
        with damage_refused(self._path):
            subject, skipped, packed = (self._index[key] for key in ("subject", "skipped", "plan"))
            is_callable = packed and dict(packed["dict"])["call"] is not None
        note = f"the reference's answers are those saved in {self._path.parent}"
        if skipped or not packed:
            return Resolved(subject, note, partial(_skip, skipped))
        if (kernel := worker.code.kernel) and is_callable:
            subject = operator_name(kernel, arguments) or subject
            return Resolved(subject, note, partial(self._problem_for, kernel, subject))
        own = case_source.resolve_case(arguments, worker, file)  # the operator itself, or a module
        return Resolved(own.subject, note, partial(self._with_saved_inputs, own))

    def oracle(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ) -> Oracle:
        added = self._destinations

        def own(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            return [each for slot, each in enumerate(tensors) if slot not in added]

        def again(inputs: Sequence[torch.Tensor]) -> Any:
            return self._unpack(answer["again"][digest(*own(inputs))])

        with damage_refused(self._path):
            answers, asked = self._index["answers"], question(problem, own(inputs))
            self.has_missed |= asked not in answers
            if not (answer := answers.get(asked)):
                raise RefusedError(NOT_SAVED)
            facts = self._unpack(answer["facts"])
            amended = iter(facts["inputs"] or own(inputs))
            inputs = [each if at in added else next(amended) for at, each in enumerate(inputs)]
            filled = range(0) if problem.is_gradient else added
            return SavedOracle(problem, inputs, facts, filled, again)

    def _problem_for(self, kernel: Any, subject: str) -> Problem:
        saved = self._unpack(self._index["plan"])
        with damage_refused(self._path):
            operands, draws = dict(enumerate(saved["operands"])), saved["draws"]
            arguments = Arguments(
                saved["call"],
                draws[0],
                needs_gradient={slot for slot, each in operands.items() if each.needs_gradient},
                extras=saved["extras"],
                redraw=lambda number: draws[-1],
                is_drawn=saved["is_drawn"],
            )
            options: dict[str, Any] = {name: saved[name] for name in PLAIN_FIELDS} | {
                "destinations": {slot for slot, each in operands.items() if each.is_destination},
                "contract": replace(saved["contract"], is_binding=False, is_registered=False),
            }

        def make(kernel: Any, reference: Function) -> Problem:
            return make_problem(
                kernel, OfTensors(reference), arguments, subject=subject, names=operands, **options
            )

        @cache
        def results() -> list[torch.Tensor]:
            """The saved ones, for the shapes of the kernel's destinations."""
            oracle = self.oracle(make(THE_REFERENCE, _absent), draws[0])
            found = [each for key, each in oracle.outputs.items() if not key.is_operand]
            return narrowed(found, oracle.inputs) if saved["returns_wide"] else found

        problem = make(kernel, lambda tensors: results())
        self._destinations = range(len(operands), len(problem.operands))
        return replace(problem, reference=_absent)

    def _with_saved_inputs(self, own: Resolved) -> Problem:
        problem, saved = own.make_problem(), self._unpack(self._index["plan"])
        mine, draws = problem.arguments.tensors, saved["draws"]
        fits = list(map(signature, mine)) == list(map(signature, draws[0]))
        # An executor must get its inputs prepared, or not, as it expects them.
        is_unlike = not own.reference and saved["is_prepared"] != bool(problem.amend)
        if not fits or (is_unlike and digest(*mine) != digest(*draws[0])):
            raise InputError(
                f"the inputs in {self._path} are not those that the operator takes here; "
                "use the same --plugin on both machines, or name the kernel with --kernel"
            )
        arguments = replace(problem.arguments, tensors=draws[0], redraw=lambda number: draws[-1])
        return replace(
            problem, arguments=arguments, reference=_absent, returns_wide=saved["returns_wide"]
        )

    def _unpack(self, packed: Any) -> Any:
        with damage_refused(self._path):
            return unpack(packed, self._archive)


def _absent(tensors: Sequence[torch.Tensor]) -> NoReturn:
    raise NotImplementedError("only the reference's saved answers are here")


def _skip(reason: str | None) -> NoReturn:
    raise RuntimeError(f"it was skipped when the answers were saved: {reason}")
