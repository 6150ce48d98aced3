"""Python source for the calls of a kernel and its reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from typing_extensions import Self

from trueport.check.binding import Bound, bind, is_module
from trueport.check.modules import ModuleCall
from trueport.check.problem import THE_REFERENCE, Problem
from trueport.check.scripts.literals import UnspellableError, dotted, is_name, literal, loading
from trueport.check.scripts.objects import Objects
from trueport.check.scripts.reproduction import tensor_source
from trueport.check.settings import Settings
from trueport.torch_private import Overload

_MOST_LITERALS = 64  # elements of a tensor, if the script has a file of data


@dataclass(frozen=True)
class Callees:
    settings: Settings
    problem: Problem
    reference: Bound | ModuleCall | None
    name: str = ""  # of the function that the case names, which serves where no option names one
    objects: Objects | None = None  # if the script may define functions, and load a file of data
    earlier: Sequence[Problem] = ()  # the calls that must come first

    @classmethod
    def of(cls, settings: Settings, problem: Problem, earlier: Sequence[Problem]) -> Self:
        """For a problem from any source."""
        reference = problem.reference
        if not isinstance(reference, Bound | ModuleCall):
            kernel, callee = problem.callees
            callee = kernel if kernel is not THE_REFERENCE and not callable(callee) else callee
            own = bind(callee, problem.given.named)
            return cls(settings, problem, own, "", Objects(), earlier)
        return cls(settings, problem, reference, "", Objects(), earlier)

    @property
    def kernel(self) -> Bound:
        return self._bound(self.problem.kernel)

    def loading(self) -> list[str]:
        """The lines that make the user's code and devices known, once all else has been spelled."""
        specs = [each for each in (self.settings.kernel, self.settings.reference) if each]
        libraries = [*self.settings.load, *(s.rpartition(":")[0] for s in specs if "::" not in s)]
        lines = [line for each in libraries for line in loading(each)]
        return list(dict.fromkeys([*lines, *(self.objects.lines() if self.objects else ())]))

    def tensor(self, tensor: torch.Tensor) -> str:
        if self.objects and tensor.numel() > _MOST_LITERALS:
            return f"{self.objects.spell(tensor)}.clone()"
        return tensor_source(tensor)

    def kernel_call(
        self, names: Sequence[str], device: torch.device, problem: Problem | None = None
    ) -> str:
        spec = self.settings.kernel or self.settings.reference
        return self._call((problem or self.problem).kernel, spec, names, device)

    def reference_call(self, names: Sequence[str]) -> str:
        spec = self.settings.reference if self.problem.has_reference else self.settings.kernel
        return self._call(self.reference, spec, names, torch.device("cpu"))

    def _bound(self, side: Any) -> Bound:
        bound = side.bound if isinstance(side, ModuleCall) and self.objects else side
        if not isinstance(bound, Bound) or is_module(bound.function):
            raise UnspellableError
        return bound

    def _call(self, side: Any, spec: str | None, names: Sequence[str], device: torch.device) -> str:
        bound = self._bound(side) if device.type == "cpu" else self._bound(side).on(device)
        if isinstance(side, ModuleCall) and self.objects:
            mode = "" if side.is_training is None else f".train({side.is_training})"
            weights = ", ".join(f"{name!r}: {names[slot]}" for name, slot in side.slots.items())
            return (
                f"torch.func.functional_call({self.objects.spell(bound.function)}{mode}, "
                f"{{{weights}}}, {literal(bound.args, names)}, {literal(bound.kwargs, names)})"
            )
        arguments = [literal(each, names) for each in bound.args]
        for name, value in bound.kwargs.items():
            spelled = literal(value, names)
            arguments.append(f"{name}={spelled}" if is_name(name) else f"**{{{name!r}: {spelled}}}")
        return f"{self._callee(bound.function, spec)}({', '.join(arguments)})"

    def _callee(self, function: Any, spec: str | None) -> str:
        if isinstance(function, Overload):
            return dotted(f"torch.ops.{function}")
        if spec:
            library, _, name = spec.rpartition(":")
            module = Path(library).stem if library.endswith(".py") else library
            return f"importlib.import_module({module!r}).{dotted(name)}"
        if self.objects:
            return self.objects.spell(function)
        if not self.name.startswith("torch."):
            raise UnspellableError
        return dotted(self.name)
