"""Contexts that take over every launch of a Triton kernel, in all threads. The innermost rules."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from trueport.backends.triton import private
from trueport.backends.triton.emulation.memory import Bounds
from trueport.backends.triton.launchers import Compiler, Emulator, Launcher, Observer
from trueport.backends.triton.log import Launch, Log
from trueport.backends.triton.targets import DEFAULT, Driver, check_target, has_gpu

__all__ = ["check_target", "compiling", "emulating", "observing", "prepare"]

_launchers: list[Launcher] = []
_driver = Driver()
_has_gpu = cache(has_gpu)


@cache
def prepare() -> None:
    """Call it before kernels are imported, and before forking. It starts no thread.

    From then on, with no GPU, a launch outside any context is emulated and nothing is reported.
    """
    private.take_over(_launch, _tune, None if _has_gpu() else _driver)
    private.warm_up(DEFAULT.capability)


def emulating(
    *,
    backwards: bool = False,
    configuration: int = 0,
    poison: int = 0,
    runs: bool = True,
    rehearses: bool = False,
    target: str | None = None,
    bounds: Bounds | None = None,
    before: Callable[[str], None] | None = None,
    after: Callable[[Launch], None] | None = None,
) -> AbstractContextManager[Log]:
    """Launches run on the CPU, and every access is watched.

    `configuration` is an index into each autotuner's configurations, modulo their number. Where a
    GPU promises nothing, `poison` 0 puts NaN, 1 a large finite value, and 2 zero. Without `runs`,
    launches are only reported. With `rehearses`, an autotuned kernel runs once more, as it does
    many times in its first call on a GPU. `bounds` may narrow the addresses that count as a
    tensor's own, which are otherwise those of its storage.
    """
    return _using(
        Emulator(
            backwards=backwards,
            configuration=configuration,
            poison=poison,
            runs=runs,
            rehearses=rehearses,
            compiles=target is not None,
            target=check_target(target) if target else DEFAULT,
            bounds=bounds,
            before=before,
            after=after,
        )
    )


def compiling(
    target: str = "sm_90", after: Callable[[Launch], None] | None = None
) -> AbstractContextManager[Log]:
    """Launches are compiled in every configuration, and never run. Tensors may be on `meta`."""
    return _using(Compiler(target=check_target(target), after=after))


def observing(
    before: Callable[[str], None] | None = None, after: Callable[[Launch], None] | None = None
) -> AbstractContextManager[Log]:
    """Launches run on the GPU as they are, and are reported."""
    return _using(Observer(before=before, after=after))


@contextmanager
def _using(launcher: Launcher) -> Iterator[Log]:
    prepare()
    _launchers.append(launcher)
    _driver.target = launcher.target
    try:
        yield launcher.log
    finally:
        _launchers.remove(launcher)
        _driver.target = _launchers[-1].target if _launchers else DEFAULT


def _current() -> Launcher | None:
    for launcher in _launchers[-1:]:
        return launcher
    return None if _has_gpu() else Emulator()


def _launch(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if launcher := _current():
        return launcher.launch(kernel, args, kwargs, grid, warmup)
    return private.stock_launch(kernel, *args, grid=grid, warmup=warmup, **kwargs)


def _tune(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if launcher := _current():
        return launcher.tune(tuner, args, kwargs)
    return private.stock_tuning(tuner, *args, **kwargs)
