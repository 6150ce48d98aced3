"""trueport inside a test suite. The pytest plugin beside this loads by itself."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trueport.report import Report

__all__ = ["assert_kernel", "explore"]


def explore(
    kernel: Callable[..., Any],
    reference: Callable[..., Any] | None,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    precision: str | None = None,
    overwrites: Sequence[str] = (),
    batched: Sequence[str] = (),
    alignment: int | None = None,
    device_reference: bool = False,
    budget: int = 300,
    examples: Sequence[Any] = (),
    pin: Sequence[str] = (),
    where: Callable[..., object] | None = None,
    huge: bool = False,
    backend: str | None = None,
    seed: int = 0,
    timeout: float = 60.0,
    max_memory: int = 4 << 30,
    keep: str | os.PathLike[str] | None = ".trueport",
    raise_exception: bool = True,
) -> "Report":
    """Search around `kernel(*args, **kwargs)` for the smallest input on which it is wrong.

    The keywords are the options of `trueport explore`. `examples` are further ones, each `args` or
    `(args, kwargs)`. With `raise_exception`, errors raise AssertionError and warnings are issued.
    Raises InputError if an argument cannot be used.
    """
    __tracebackhide__ = True
    from trueport.check.settings import ExploreSettings, as_names
    from trueport.check.sources.explored import as_call
    from trueport.testing.exploration import failures_in, report_of
    from trueport.testing.marker import stated

    given: dict[str, Any] = {
        "precision": precision,
        "overwrites": as_names(overwrites),
        "batched": as_names(batched),
        "alignment": alignment,
        "device_reference": device_reference,
        "backend": backend,
    }
    given = {"backend": "", **stated(), **{name: each for name, each in given.items() if each}}
    settings = ExploreSettings(
        **given,
        budget=budget,
        pin=as_names(pin),
        huge=huge,
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
        keep="" if keep is None else os.fspath(keep),
    )
    first = args if isinstance(args, list | tuple) else (args,)
    calls = [(first, kwargs or {}), *map(as_call, examples)]
    report = report_of(kernel, reference, calls, where, settings)
    if raise_exception and (text := failures_in(report)):
        raise AssertionError(text)
    return report


def assert_kernel(
    kernel: Callable[..., Any], reference: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    """Run every probe on `kernel(*args, **kwargs)`, and raise AssertionError with what is wrong.

    The kernel runs on the tensors' device and the reference on the CPU, both on copies. Gradients
    are compared for the tensors that require them. Findings that are warnings become warnings.
    A test states `precision`, `overwrites`, `batched`, `alignment`, `device_reference` or
    `backend` with
    `@pytest.mark.trueport(...)`. With no GPU, a Triton kernel runs in the emulator; where that is
    not seen, `backend="triton"` says so, unless one of the functions has such a parameter.
    """
    __tracebackhide__ = True
    from trueport.testing.assertion import failures_of  # late: pytest starts without torch

    if text := failures_of(kernel, reference, args, kwargs):
        raise AssertionError(text)
