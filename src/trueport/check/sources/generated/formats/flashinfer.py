"""FlashInfer-Bench and SOL-ExecBench: a function `run`, its axes, and workloads that set them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from trueport.check.sources.generated.formats.axes import Axes
from trueport.check.sources.generated.formats.base import WORKLOAD, Build, Exercise, Sizes
from trueport.check.sources.generated.formats.drawing import drawn, drawn_by_name, dtype_named
from trueport.check.sources.generated.formats.loading import (
    entry_of,
    member,
    new_module,
    run_file,
    seeded,
    write,
)
from trueport.check.sources.generated.listing.definitions import PROBLEM_FILE
from trueport.check.sources.generated.listing.documents import (
    Argument,
    Problem,
    Scalar,
    Stored,
    Tolerance,
    Workload,
)
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, located

_TOLERANCE = 0.01
_MOE_MATCHED = 0.95


class Output(NamedTuple):
    name: str
    shape: list[int]
    dtype: torch.dtype
    is_zeroed: bool  # when its harness hands it to a solution


class FlashInfer(Exercise):
    def __init__(self, statement: Statement, folder: Path) -> None:
        self._files = dict(statement.files)
        self._problem = Problem.model_validate_json(self._files[PROBLEM_FILE])
        self._definition = self._problem.definition
        self._axes = Axes(self._definition)
        self.constants = tuple(self._axes.constants)
        self.workloads = [
            {**self._axes.of(workload), WORKLOAD: at}
            for at, workload in enumerate(self._problem.workloads)
        ]
        for number, sizes in enumerate(self.workloads, 1):
            with located(f"workload {number}"):
                self._lengths(sizes)
        write((("reference.py", self._definition.reference.encode()),), folder)
        with seeded(self.seed):
            module = run_file(path := folder / "reference.py", new_module("problem", path))
        custom = self._definition.custom_inputs_entrypoint
        self._run, self._custom = member(module, "run"), member(module, custom) if custom else None

    def constructor_arguments(self, sizes: Sizes) -> list[Any]:
        lengths = self._lengths(sizes)
        return [
            Output(name, _shape(each, lengths), dtype_named(each.dtype), self._problem.is_sol)
            for name, each in self._definition.outputs.items()
        ]

    def reference(self, sizes: Sizes) -> Build:
        return _returning(self._run)

    def inputs(self, sizes: Sizes) -> list[Any]:
        lengths, sources = self._lengths(sizes), self._workload(sizes).inputs
        scalars = {name: each.value for name, each in sources.items() if isinstance(each, Scalar)}
        made = self._custom(lengths | scalars, torch.get_default_device()) if self._custom else {}

        def value(name: str, argument: Argument) -> Any:
            shape, dtype = _shape(argument, lengths), dtype_named(argument.dtype)
            match sources.get(name):
                case Scalar(value=scalar):
                    return scalar
                case Stored(path=path) if data := self._files[path]:
                    flat = torch.frombuffer(bytearray(data), dtype=dtype)
                    return flat.view(shape).to(torch.get_default_device(), copy=True)
            if name in made:
                return made[name]
            if argument.shape is None:
                with torch.device("cpu"):
                    return drawn((), dtype).item()
            if self._definition.op_type == "sampling" and name == "probs":
                return drawn(shape, dtype).softmax(-1)
            if self._problem.is_sol:
                return drawn_by_name(name, argument.description or "", shape, dtype)
            return drawn(shape, dtype)

        return [value(*each) for each in self._definition.inputs.items()]

    def accepts(
        self,
        sizes: Sizes,
        inputs: Sequence[Any],
        expected: Sequence[torch.Tensor],
        actual: Sequence[torch.Tensor],
    ) -> bool:
        if [(t.shape, t.dtype) for t in expected] != [(t.shape, t.dtype) for t in actual]:
            return False
        pairs = [(one.float(), other.float()) for one, other in zip(expected, actual, strict=True)]
        if self._problem.is_sol:
            tolerance = self._workload(sizes).tolerance or Tolerance()
            return all(_sol_accepts(*pair, tolerance) for pair in pairs)
        matched = _MOE_MATCHED if self._definition.op_type == "moe" else 1.0
        return all(_flashinfer_accepts(*pair, matched) for pair in pairs)

    def _workload(self, sizes: Sizes) -> Workload:
        return self._problem.workloads[sizes.get(WORKLOAD, 0)]

    def _lengths(self, sizes: Sizes) -> dict[str, int]:
        lengths, workload = self._axes.resolved(sizes), self._workload(sizes)
        for name, source in workload.inputs.items():
            if not isinstance(source, Stored):
                continue
            argument = self._definition.inputs[name]
            if source.shape != (shape := _shape(argument, lengths)):
                raise InputError(f"{name} is stored as {source.shape}, and its axes say {shape}")
            # Offsets and page tables point into the other inputs.
            own = self._axes.of(workload)
            if "int" in argument.dtype and any(
                sizes[axis] != own[axis] for axis in own.keys() - set(self.constants)
            ):
                raise InputError(f"{name} is stored, and holds for the workload's own axes only")
        return lengths


def open_exercise(statement: Statement, folder: Path) -> Exercise:
    return FlashInfer(statement, folder)


def load_answer(submission: Submission, folder: Path, sizes: Sizes) -> Build:
    function = entry_of(submission, folder)
    return _filling(function) if submission.fills_outputs else _returning(function)


def _returning(function: Callable[..., Any]) -> Build:
    def build(*outputs: Output) -> Callable[..., Any]:
        def call(*inputs: Any) -> Any:
            results = function(*inputs)
            if isinstance(results, dict):
                results = [results[each.name] for each in outputs if each.name in results]
            results = list(results) if isinstance(results, list | tuple) else [results]
            for at, (result, output) in enumerate(zip(results, outputs, strict=False)):
                if isinstance(result, int | float):
                    results[at] = torch.tensor(result, dtype=output.dtype, device=_device(inputs))
            return results[0] if len(results) == 1 else tuple(results)

        return call

    return build


def _filling(function: Callable[..., Any]) -> Build:
    def build(*outputs: Output) -> Callable[..., Any]:
        def call(*inputs: Any) -> Any:
            results = tuple(
                (torch.zeros if is_zeroed else torch.empty)(
                    shape, dtype=dtype, device=_device(inputs)
                )
                for _, shape, dtype, is_zeroed in outputs
            )
            function(*inputs, *results)
            return results[0] if len(results) == 1 else results

        return call

    return build


def _device(inputs: Sequence[Any]) -> torch.device | None:
    return next((each.device for each in inputs if isinstance(each, torch.Tensor)), None)


def _shape(argument: Argument, lengths: Mapping[str, int]) -> list[int]:
    return [lengths[axis] if axis in lengths else int(axis) for axis in argument.shape or ()]


def _flashinfer_accepts(expected: torch.Tensor, actual: torch.Tensor, matched: float) -> bool:
    error = (actual - expected).abs()
    misses = (error > _TOLERANCE) & (error > _TOLERANCE * (expected.abs() + 1e-8))
    return bool(actual.isfinite().all()) and _matched(misses) >= matched


def _sol_accepts(expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance) -> bool:
    if expected.any() and not actual.any():
        return False
    if tolerance.allow_negative_inf:
        counted = ~(expected.isneginf() & actual.isneginf())
        expected, actual = expected[counted], actual[counted]
    error, cap = (actual - expected).abs(), tolerance.max_error_cap
    if not error.isfinite().all() or (cap is not None and (error > cap).any()):
        return False
    misses = error > tolerance.max_atol + tolerance.max_rtol * expected.abs()
    return _matched(misses) >= tolerance.required_matched_ratio


def _matched(misses: torch.Tensor) -> float:
    return 1 - int(misses.sum()) / max(misses.numel(), 1)
