"""What becomes of a launch: it is emulated, compiled, or left to a real GPU."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import torch

from trueport.backends.triton import compiler, private
from trueport.backends.triton.emulation import corners, emulator
from trueport.backends.triton.emulation.memory import Bounds, Memory, Report
from trueport.backends.triton.emulation.races import Races
from trueport.backends.triton.emulation.translation import Translation
from trueport.backends.triton.log import (
    CannotEmulateError,
    Fault,
    FaultError,
    FaultKind,
    Launch,
    Log,
)
from trueport.backends.triton.private import Call, outside_function_modes
from trueport.backends.triton.targets import DEFAULT, GRID_LIMITS, Target
from trueport.backends.triton.tuning import Choice, Tuning, current_choice
from trueport.errors import tolerating
from trueport.torch_private import outside_modes


@dataclass(eq=False, kw_only=True)
class Launcher:
    before: Callable[[str], None] | None = None
    after: Callable[[Launch], None] | None = None
    target: Target = DEFAULT
    log: Log = field(default_factory=Log)
    seen: set[tuple[str, FaultKind, str]] = field(default_factory=set)

    def launch(self, kernel: Any, args: Any, kwargs: Any, grid: Any, is_warmup: bool) -> Any:
        raise NotImplementedError

    def tune(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def bind(self, kernel: Any, args: Any, kwargs: Any) -> Call:
        with outside_function_modes():
            return Call.bind(kernel, self.target.capability, args, kwargs)

    def describe(self, call: Call, grid: Any) -> Launch:
        sides = grid(call.arguments) if callable(grid) else grid
        x, y, z = (
            operator.index(sides[axis]) if axis < max(len(sides), 1) else 1 for axis in range(3)
        )
        tensors = tuple(each for _, each in call.parameters() if isinstance(each, torch.Tensor))
        choice = current_choice() or Choice()
        self.log.configurations = max(self.log.configurations, choice.among)
        return Launch(
            call.kernel.__name__,
            (x, y, z),
            tensors,
            configuration=choice.name,
            configurations=choice.among,
        )


@dataclass(eq=False, kw_only=True)
class Observer(Launcher):
    def launch(self, kernel: Any, args: Any, kwargs: Any, grid: Any, is_warmup: bool) -> Any:
        if is_warmup:
            return private.stock_launch(kernel, *args, grid=grid, warmup=True, **kwargs)
        launch = self.describe(self.bind(kernel, args, kwargs), grid)
        if self.before:
            self.before(launch.kernel)
        result = private.stock_launch(kernel, *args, grid=launch.grid, warmup=False, **kwargs)
        if self.after:
            self.after(launch)
        return result

    def tune(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        return private.stock_tuning(tuner, *args, **kwargs)


@dataclass(eq=False, kw_only=True)
class _StandIn(Launcher):
    """What emulating and compiling have in common."""

    def translate(self, call: Call) -> Any:
        raise NotImplementedError

    def execute(self, translation: Any, call: Call, launch: Launch) -> None:
        raise NotImplementedError

    def launch(self, kernel: Any, args: Any, kwargs: Any, grid: Any, is_warmup: bool) -> Any:
        for hook in kernel.pre_run_hooks:
            hook(*args, **kwargs)
        call = self.bind(kernel, args, kwargs)
        with self._noting_refusal(call):
            translation = self.translate(call)
        if not is_warmup:
            launch = self.describe(call, grid)
            self._check_grid(launch)
            if self.before:
                self.before(launch.kernel)
            self.execute(translation, call, launch)
        return _Compiled(call)

    @contextmanager
    def tuning(self, tuner: Any, args: Any, kwargs: Any) -> Iterator[Tuning]:
        tuning = Tuning(tuner, args, kwargs)
        try:
            yield tuning
        finally:
            if tuning.refusal:
                self.note(tuning.refusal, "", tuning.refusal.message)

    def note(self, fault: Fault, kernel: str, place: str) -> None:
        if (kernel, fault.kind, place) not in self.seen:
            self.seen.add((kernel, fault.kind, place))
            self.log.faults.append(fault)

    def reporter(self, kernel: str) -> Report:
        def report(kind: FaultKind, place: str, deed: str) -> None:
            self.note(Fault(kind, f"{kernel} {deed} at {place}"), kernel, place)

        return report

    @contextmanager
    def _noting_refusal(self, call: Call) -> Iterator[None]:
        name = call.kernel.__name__
        try:
            yield
        except CannotEmulateError as error:
            raise self.obstacle(name, error) from error.__cause__
        except (MemoryError, OSError):
            raise
        except Exception as error:  # the front end runs the kernel's own Python
            place, choice = private.place_of(call.kernel, error), current_choice()
            how = f" with {choice.name}" if choice else ""
            message = f"{name} does not compile for {self.target}{how} at {place}: "
            fault = Fault("does-not-compile", message + compiler.reason(error))
            if choice and isinstance(error, private.PASSED_OVER):
                choice.refusal = fault
            else:
                self.note(fault, name, place)
            raise

    def obstacle(self, kernel: str, error: CannotEmulateError) -> CannotEmulateError:
        message = f"{kernel} cannot be emulated, because of {error}"
        if message not in self.log.obstacles:
            self.log.obstacles.append(message)
        return CannotEmulateError(message)

    def _check_grid(self, launch: Launch) -> None:
        for axis, (side, limit) in enumerate(zip(launch.grid, GRID_LIMITS, strict=True)):
            if side > limit and min(launch.grid) > 0:
                message = (
                    f"{launch.kernel} cannot be launched: axis {axis} of its grid has {side} "
                    f"programs, and the limit is {limit}"
                )
                self.note(Fault("does-not-compile", message), launch.kernel, "grid")
                raise FaultError(message)


@dataclass(eq=False, kw_only=True)
class Emulator(_StandIn):
    backwards: bool = False
    configuration: int = 0
    poison: int = 0
    runs: bool = True
    rehearses: bool = False
    compiles: bool = False
    bounds: Bounds | None = None

    def tune(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        with self.tuning(tuner, args, kwargs) as tuning:
            if self.runs:
                tuning.as_if_benchmarked(self.configuration, self.rehearses)
            return tuning.launch(self.configuration)

    def translate(self, call: Call) -> Translation | None:
        if self.compiles:
            compiler.check_fit(call, self.target)
        return compiler.translated(call, Translation) if self.runs else None

    def execute(self, translation: Translation | None, call: Call, launch: Launch) -> None:
        if translation is None or min(launch.grid) <= 0:
            if self.after:
                self.after(launch)
            return
        code, report = translation.code, self.reporter(launch.kernel)
        races = Races(launch.grid, code.accesses, report)
        memory = Memory(races, report, self.bounds, self.poison, code.may_misalign)
        try:
            with outside_function_modes(), outside_modes():
                _check_devices(call)
                with compiler.own_fault():
                    arguments = emulator.bound(code, call.parameters(), memory)
                    emulator.run(translation, arguments, launch.grid, memory, self.backwards)
        except CannotEmulateError as error:
            raise self.obstacle(launch.kernel, error) from error.__cause__
        finally:
            if self.after:
                read = tuple(each.tensor for each in memory.buffers if each.is_read)
                written = tuple(each.tensor for each in memory.buffers if each.is_written)
                launch = replace(launch, undefined=tuple(memory.undefined))
                self.after(
                    replace(launch, read=read, written=written, longest_block=code.longest_block)
                )


@dataclass(eq=False, kw_only=True)
class Compiler(_StandIn):
    def tune(self, tuner: Any, args: Any, kwargs: Any) -> Any:
        with self.tuning(tuner, args, kwargs) as tuning:
            return tuning.launch(0, every=True)

    def translate(self, call: Call) -> corners.Outline:
        outline = compiler.translated(call, corners.Outline)
        compiler.check_fit(call, self.target)
        return outline

    def execute(self, translation: corners.Outline, call: Call, launch: Launch) -> None:
        code, report = translation.code, self.reporter(launch.kernel)
        if min(launch.grid) > 0 and math.prod(launch.grid) < 2**62:
            races = Races(launch.grid, code.accesses, report)
            memory = corners.Addresses(races, report, None, 0, code.may_misalign)
            with outside_function_modes(), outside_modes(), tolerating("the check of addresses"):
                arguments = emulator.bound(code, call.parameters(), memory)
                corners.run(translation, arguments, launch.grid, memory)
        if self.after:
            self.after(replace(launch, longest_block=code.longest_block))


def _check_devices(call: Call) -> None:
    for name, value in call.parameters():
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            if value.is_meta:
                raise ValueError(f"Pointer argument {name} cannot be accessed from Triton")
            raise CannotEmulateError(f"{name}, which is on {value.device}")


class _Compiled:
    """What a launch returns. Code that sizes its grid by occupancy asks it, and launches it."""

    n_regs, n_spills, n_max_threads = 32, 0, 1024

    def __init__(self, call: Call) -> None:
        self.call, self.name = call, call.kernel.__name__
        self.metadata = SimpleNamespace(**{"shared": 1024, "num_warps": 4} | call.options)

    def _init_handles(self) -> None:
        pass

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        kernel, options = self.call.kernel, self.call.options
        return lambda *args, stream=None: kernel[grid](*args, **options)
