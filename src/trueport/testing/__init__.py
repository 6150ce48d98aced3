"""trueport inside a test suite. The pytest plugin beside this loads by itself."""

from collections.abc import Callable
from typing import Any

__all__ = ["assert_kernel"]


def assert_kernel(
    kernel: Callable[..., Any], reference: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    """Run every probe on `kernel(*args, **kwargs)`, and raise AssertionError with what is wrong.

    The kernel runs on the tensors' device and the reference on the CPU, both on copies. Gradients
    are compared for the tensors that require them. Findings that are warnings become warnings.
    A test states `precision`, `overwrites` or `batched` with `@pytest.mark.trueport(...)`.
    """
    __tracebackhide__ = True
    from trueport.testing.assertion import failures_of  # late: pytest starts without torch

    if text := failures_of(kernel, reference, args, kwargs):
        raise AssertionError(text)
