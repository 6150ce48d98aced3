"""The options of a run that its workers need. Each field is named after its flag."""

import importlib.util
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

from trueport.errors import InputError

PathLike = str | os.PathLike[str]

FINDINGS_FOLDER = "trueport-findings"
PRECISIONS = "tf32", "bf16", "fp16", "fp8"
TARGETS = "sm_80", "sm_90", "sm_100"
_ALIGNMENTS = [2**each for each in range(9)]

USUAL_MEMORY = 4 << 30  # for each worker. Cases that need more take turns.
_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

# Flags that take one value each time
_REPEATED = "load", "plugin", "save_data", "op", "examples", "tests", "example", "pin"


@dataclass(frozen=True, kw_only=True)
class Settings:
    kernel: str | None = None
    reference: str | None = None
    load: tuple[str, ...] = ()
    backend: str = "cpu"
    probes: tuple[str, ...] | None = None  # None is all of them
    standard: str | None = None
    seed: int = 0
    timeout: float = 60.0
    max_memory: int = max(USUAL_MEMORY, _MEMORY >> 31 << 30)  # half, in whole GiB
    time: bool = False
    plugin: tuple[str, ...] = ()
    save_data: tuple[str, ...] = ()
    output_path: str = "atk_output"
    load_data: str | None = None
    precision: str | None = None
    overwrites: tuple[str, ...] = ()
    batched: tuple[str, ...] = ()
    alignment: int = 1
    device_reference: bool = False
    explore: bool = False
    budget: int = 100  # other inputs for each search

    def validate(self, **counts: int | None) -> None:
        """`counts` are further options that must be positive."""
        limits = {"timeout": self.timeout, "max-memory": self.max_memory}
        for flag, value in (counts | limits).items():
            if value is not None and not value > 0:
                raise InputError(f"--{flag}: must be more than 0, not {value}")
        if not isinstance(self.budget, int) or self.budget < 0:
            raise InputError(f"--budget: must be a whole number, 0 or more, not {self.budget}")
        if not isinstance(self.alignment, int) or self.alignment not in _ALIGNMENTS:
            raise InputError(f"--alignment: must be a power of two up to 256, not {self.alignment}")
        if self.probes == ():
            raise InputError("--probes: name at least one")
        if self.time and self.emulates:
            raise InputError("--time: the emulator's speed says nothing of a GPU's")
        if self.precision not in (None, *PRECISIONS):
            known = ", ".join(PRECISIONS)
            raise InputError(f"--precision: unknown name {self.precision!r}; choose from {known}")

    @property
    def usual_jobs(self) -> int:
        """One for each core that memory allows. Neither an accelerator nor a clock is shared.

        Nor is the compiler, whose cache and processes serve one worker best.
        """
        if self.time or not (self.emulates or self.backend in ("cpu", "meta", "onnxruntime")):
            return 1
        each = USUAL_MEMORY if self.max_memory == Settings.max_memory else self.max_memory
        return max(1, min(cores(), _MEMORY // each))

    @property
    def emulates(self) -> bool:
        return self.backend.partition(":")[0] == "triton"

    @property
    def limits_memory(self) -> bool:
        """Whether a worker's allocations fail beyond `max_memory`."""
        return False

    def is_usual(self, probe: str) -> bool:
        """Whether it runs when `probes` names none."""
        return True

    def options(self) -> dict[str, str]:
        """Those that are not at their default, by flag."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {_flag(each.name): str(value) for each, value in values if value != each.default}

    def flags(self) -> list[str]:
        """The words of a command line that gives these settings."""
        words = []
        for option in fields(self):
            value, flag = getattr(self, option.name), _flag(option.name)
            if option.name in _REPEATED and isinstance(value, tuple):
                words += [word for each in value for word in (flag, each)]
            elif value is True:
                words.append(flag)
            elif value != option.default:
                words += [flag, ",".join(value) if isinstance(value, tuple) else str(value)]
        return words


@dataclass(frozen=True, kw_only=True)
class SweepSettings(Settings):
    op: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    max_memory: int = USUAL_MEMORY
    calls: int = 4
    budget: int = 40

    @property
    def limits_memory(self) -> bool:
        return self.backend == "cpu"  # a stray read can become the size of a tensor

    def is_usual(self, probe: str) -> bool:
        # Both sides would run the same code on the same special values.
        return probe != "special" or self.backend != "cpu"


@dataclass(frozen=True, kw_only=True)
class ExploreSettings(Settings):
    example: tuple[str, ...] = ()
    budget: int = 300
    pin: tuple[str, ...] = ()
    where: str | None = None
    huge: bool = False
    max_memory: int = USUAL_MEMORY
    keep: str = ".trueport"


@dataclass(frozen=True, kw_only=True)
class JudgeSettings(Settings):
    max_memory: int = USUAL_MEMORY
    target: str = "sm_90"
    allow_no_kernel: bool = False

    def validate(self, **counts: int | None) -> None:
        super().validate(**counts)
        if self.target not in TARGETS:
            known = ", ".join(TARGETS)
            raise InputError(f"--target: unknown name {self.target!r}; choose from {known}")

    @property
    def limits_memory(self) -> bool:
        return self.backend == "cpu"  # a device's driver maps far more than it uses


@dataclass(frozen=True, kw_only=True)
class BisectSettings(Settings):
    model: str = ""
    example: str = ""
    backend: str = "compile"
    forward_only: bool = False
    shrink: str = FINDINGS_FOLDER
    timeout: float = 1800.0


class WatchSettings(Settings):
    def is_usual(self, probe: str) -> bool:
        # The others would try data and layouts that the program does not have.
        return probe in ("values", "memory", "contract")


def as_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """A string alone is a list with commas, and not one of letters."""
    return tuple(given.replace(",", " ").split() if isinstance(given, str) else given)


def require_torch() -> None:
    if not importlib.util.find_spec("torch"):
        raise InputError("this needs PyTorch: install trueport with the extra [torch]")


def require_file(path: Path, flag: str = "") -> None:
    if not path.is_file():
        raise InputError(f"{flag} {path}: no such file".lstrip())


def exactly(operator: str) -> str:
    """The name that means this overload alone, as an option's value."""
    return operator if "." in operator else f"{operator}.default"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
