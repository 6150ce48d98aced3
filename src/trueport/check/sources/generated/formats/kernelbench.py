"""KernelBench: a `Model`, `get_init_inputs` and `get_inputs`, answered by a `ModelNew`."""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.check.sources.generated.formats.base import Build, Exercise, Sizes
from trueport.check.sources.generated.formats.literals import SIZES, parametrized
from trueport.check.sources.generated.formats.loading import (
    entry_of,
    member,
    new_module,
    seeded,
    write,
)
from trueport.check.sources.generated.listing.kernelbench import PROBLEM_FILE
from trueport.check.sources.generated.submission import Statement, Submission

_TOLERANCE, _HALF_TOLERANCE = 1e-4, 1e-2
_NEED_A_FILE = {"triton", "tilelang", "cutlass"}  # so KernelBench imports these answers apart


class KernelBench(Exercise):
    def __init__(self, statement: Statement, folder: Path) -> None:
        write(statement.files, folder)
        self._path = folder / PROBLEM_FILE
        self._code, self._own = parametrized(self._path.read_bytes(), str(self._path))
        self._cached = lru_cache(4)(lambda sizes, device: self.executed(dict(sizes)))
        self.workloads = [self._own]

    def executed(self, sizes: Sizes) -> ModuleType:
        """The problem's module, as if it had been written with these sizes."""
        module = new_module("problem", self._path)
        vars(module)[SIZES] = {**self._own, **sizes}
        with seeded(self.seed):
            exec(self._code, vars(module))
        for name in "Model", "get_inputs", "get_init_inputs":
            member(module, name)
        return module

    def constructor_arguments(self, sizes: Sizes) -> list[Any]:
        return list(self._member(sizes, "get_init_inputs")())

    def reference(self, sizes: Sizes) -> Build:
        return self._member(sizes, "Model")

    def inputs(self, sizes: Sizes) -> list[Any]:
        return list(self._member(sizes, "get_inputs")())

    def accepts(
        self,
        sizes: Sizes,
        inputs: Sequence[Any],
        expected: Sequence[torch.Tensor],
        actual: Sequence[torch.Tensor],
    ) -> bool:
        return len(expected) == len(actual) and all(map(_is_close, expected, actual))

    def _member(self, sizes: Sizes, name: str) -> Callable[..., Any]:
        return member(self._cached(tuple(sizes.items()), torch.get_default_device()), name)


def open_exercise(statement: Statement, folder: Path) -> Exercise:
    exercise = KernelBench(statement, folder)
    exercise.reference(exercise.workloads[0])  # a broken problem shows at once
    return exercise


def load_answer(submission: Submission, folder: Path, sizes: Sizes) -> Build:
    if any(_imports(source, name) & _NEED_A_FILE for name, source in submission.files):
        return entry_of(submission, folder)
    return entry_of(submission, folder, KernelBench(submission.statement, folder).executed(sizes))


def _imports(source: bytes, filename: str) -> set[str]:
    names = []
    for node in ast.walk(ast.parse(source, filename)):
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module or "")
    return {name.partition(".")[0] for name in names}


def _is_close(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return False
    is_half = expected.is_floating_point() and expected.itemsize <= 2
    tolerance = _HALF_TOLERANCE if is_half else _TOLERANCE
    if is_half and expected.itemsize == 1:
        expected, actual = expected.float(), actual.float()
    return torch.allclose(expected, actual, atol=tolerance, rtol=tolerance)
