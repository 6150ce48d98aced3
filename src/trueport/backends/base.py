"""What a backend is, and the one that the text of `--backend` names."""

import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, ClassVar

import numpy as np
import torch

from trueport.backends.devices import mean_fp32
from trueport.errors import InputError, describe
from trueport.tensors.host import Function

# Each module has an `open_backend(option)`, and is imported only when it is named.
BUILT_IN = "compile", "meta", "onnxruntime", "triton"

_CACHE_SIZE = 256 << 20  # more than any GPU's L2


def seed_host(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@dataclass(frozen=True)
class Kernel:
    """What a backend is asked to run: `function` takes a list of tensors."""

    function: Function
    writes: frozenset[int]  # the positions of the tensors that it changes
    declares_them: bool  # whether a schema marks all of those as written


class Backend:
    """Runs a kernel as it is, on any torch `device`. A subclass may translate it in `prepare`."""

    #: The probes that run unless others are asked for. None is all of them.
    probes: ClassVar[tuple[str, ...] | None] = None
    #: The default device that the user's code has set. It holds for the kernel alone.
    default_device: torch.device | None = None

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.empty(0, device=device).device

    def prepare(self, kernel: Kernel) -> Function:
        """Called once for a case, and its result many times.

        Either may raise NotImplementedError for an operator that the backend lacks.
        """
        return kernel.function

    def port(self, model: torch.nn.Module) -> Function:
        """The same for a whole model, which takes tensors and returns a list of them."""
        return self.prepare(Kernel(lambda tensors: model(*tensors), frozenset(), True))

    def hosting(self) -> AbstractContextManager[object]:
        """Surrounds each task, and so every call of the example, the reference and the kernel."""
        return nullcontext()

    def script_lines(self) -> list[str]:
        """Python that replaces the function `kernel` as `prepare` does, for a bug report."""
        return []

    def synchronize(self) -> None:
        """Wait for queued work, so that a fault is raised by the call that caused it."""
        if synchronize := getattr(torch.get_device_module(self.device), "synchronize", None):
            synchronize(*([self.device] if self.device.index else []))

    def timed(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """Its seconds and its result: by the device's events and a cold cache, if it has events.

        A clock would mostly measure the launch of a short kernel, and the wait for it.
        """
        event = (
            None if self.is_host else getattr(torch.get_device_module(self.device), "Event", None)
        )
        if not event:
            return self.clocked(call)
        start, end = event(enable_timing=True), event(enable_timing=True)
        # This keeps the device busy, too, while the host gets as far as the launch.
        torch.empty(_CACHE_SIZE, dtype=torch.uint8, device=self.device).zero_()
        start.record()
        result = call()
        end.record()
        self.synchronize()
        return start.elapsed_time(end) / 1000, result

    def clocked(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The same by the host's clock, which also counts work on other streams."""
        self.synchronize()
        start = time.perf_counter()
        result = call()
        self.synchronize()
        return time.perf_counter() - start, result

    def seed(self, seed: int) -> None:
        seed_host(seed)
        if not self.is_host:
            torch.manual_seed(seed)

    @property
    def is_host(self) -> bool:
        return self.device.type == "cpu"

    @property
    def has_gradients(self) -> bool:
        return self.probes is None or "gradients" in self.probes

    @property
    def translates(self) -> bool:
        return type(self).prepare is not Backend.prepare


def open_backend(spelling: str) -> Backend:
    mean_fp32()
    name, _, option = spelling.partition(":")
    backend: Backend
    try:
        if name in BUILT_IN:
            backend = import_module(f"{__package__}.{name}").open_backend(option)
        elif name != "cpu" and (found := entry_points(group="trueport.backends", name=name)):
            backend = next(iter(found)).load()(option)
        else:
            torch.empty(1, device=spelling).cpu()
            backend = Backend(spelling)
    except InputError as error:
        raise InputError(f"--backend {spelling}: {error}") from None
    except Exception as error:
        raise InputError(f"--backend {spelling}: cannot be used: {describe(error)}") from None
    return backend


def select_device(spelling: str, rank: int) -> str:
    """Makes the worker's device current, since Triton and most extensions launch on that one.

    Returns the spelling of that device, or `spelling` if it names none that is registered.
    """
    try:
        device = torch.device(spelling)
        module = torch.get_device_module(device)
        count, set_device = module.device_count(), module.set_device
    except (RuntimeError, AttributeError):
        return spelling
    index = rank % max(count, 1) if device.index is None else device.index
    if not 0 < index < count:
        return spelling
    set_device(index)
    return f"{device.type}:{index}"
