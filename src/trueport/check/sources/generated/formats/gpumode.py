"""GPU MODE: `generate_input`, `ref_kernel` and `check_implementation`, and a `custom_kernel`."""

import copy
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from trueport.check.sources.generated.formats.base import WORKLOAD, Build, Exercise, Sizes
from trueport.check.sources.generated.formats.loading import entry_of, member, seeded, write
from trueport.check.sources.generated.listing.gpumode import TASK_FILE, Task
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import tolerating
from trueport.torch_private import after_allocation, outside_modes

_SEEDS = 1 << 30
_LITTER = 0x3C  # as any float, a small finite number


class GpuMode(Exercise):
    allows_overwriting = True

    def __init__(self, statement: Statement, folder: Path) -> None:
        task = Task.model_validate_json(dict(statement.files)[TASK_FILE])
        unseeded = {str({**case, "seed": 0}): case for case in task.tests + task.benchmarks}
        self._cases = list(unseeded.values())
        self.workloads = [
            {name: each for name, each in case.items() if type(each) is int and name != "seed"}
            | {WORKLOAD: at}
            for at, case in enumerate(self._cases)
        ]
        _make_importable(statement, folder)
        try:
            with seeded(self.seed):
                module = importlib.import_module("reference")
        finally:
            sys.path.remove(str(folder))
        self._generate = member(module, "generate_input")
        self._reference = member(module, "ref_kernel")
        self._check = member(module, "check_implementation")

    def constructor_arguments(self, sizes: Sizes) -> list[Any]:
        return []

    def reference(self, sizes: Sizes) -> Build:
        return lambda: lambda data: self._reference(_cloned(data))

    def inputs(self, sizes: Sizes) -> list[Any]:
        case = self._cases[sizes.get(WORKLOAD, 0)]
        arguments = {name: sizes.get(name, value) for name, value in case.items()}
        if "seed" in arguments:
            arguments["seed"] = int(torch.randint(_SEEDS, (), device="cpu"))
        with after_allocation(_littered):
            return [self._generate(**arguments)]

    def accepts(
        self,
        sizes: Sizes,
        inputs: Sequence[Any],
        expected: Sequence[torch.Tensor],
        actual: Sequence[torch.Tensor],
    ) -> bool:
        with tolerating("a check that raises, which is a refusal"):
            found = self._check(
                _cloned(inputs[0]), actual[0] if len(actual) == 1 else tuple(actual)
            )
            # Older tasks return only their complaint.
            return (
                bool(found[0]) if isinstance(found, tuple) else found is True or found in ("", [])
            )
        return False


def open_exercise(statement: Statement, folder: Path) -> Exercise:
    return GpuMode(statement, folder)


def load_answer(submission: Submission, folder: Path, sizes: Sizes) -> Build:
    _make_importable(submission.statement, folder)
    function = entry_of(submission, folder)
    return lambda: function


def _make_importable(statement: Statement, folder: Path) -> None:
    """Every task has a `task`, a `utils` and a `reference` of its own."""
    write(statement.files, folder)
    for name, _ in statement.files:
        sys.modules.pop(Path(name).stem, None)
    sys.path.insert(0, str(folder))


def _littered(tensor: torch.Tensor) -> torch.Tensor:
    """An output buffer among the inputs must not hold an earlier result, nor differ by chance."""
    if not tensor.is_meta:
        with outside_modes():
            storage: Any = tensor.untyped_storage()
            storage.fill_(1 if tensor.dtype == torch.bool else _LITTER)
    return tensor


def _cloned(data: Any) -> Any:
    if type(data) in (tuple, list):
        return type(data)(map(_cloned, data))
    if type(data) is dict:
        return {key: _cloned(each) for key, each in data.items()}
    return data.clone() if isinstance(data, torch.Tensor) else copy.deepcopy(data)
