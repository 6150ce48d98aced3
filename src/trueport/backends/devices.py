"""The habits of accelerators: state that belongs to a process or to a thread."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from trueport.errors import tolerating

_backends: Any = torch.backends
_FP32_USERS = (
    *(_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn),
    *(_backends.mkldnn.matmul, _backends.mkldnn.conv, _backends.mkldnn.rnn),
)


def mean_fp32() -> None:
    """cuDNN rounds fp32 to TF32 unless told not to, and a case that says fp32 means it.

    PyTorch has an old and a new set of flags, and refuses to read them if they disagree.
    """
    _set_old_flags("highest", False)
    for each in _FP32_USERS:
        each.fp32_precision = "ieee"


@contextmanager
def meaning_fp32() -> Iterator[None]:
    new, matmul, cudnn = [each.fp32_precision for each in _FP32_USERS], "highest", True
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = torch.backends.cudnn.allow_tf32
    mean_fp32()
    try:
        yield
    finally:
        _set_old_flags(matmul, cudnn)
        for each, precision in zip(_FP32_USERS, new, strict=True):
            each.fp32_precision = "none"  # it may only have inherited its value
            if each.fp32_precision != precision:
                each.fp32_precision = precision


def _set_old_flags(matmul: str, cudnn: bool) -> None:
    torch.set_float32_matmul_precision(matmul)
    torch.backends.cudnn.allow_tf32 = cudnn


def started_accelerator() -> Any:
    """Its module, if its driver runs in this process. To ask does not start it."""
    module = accelerator_module()
    return module if module and getattr(module, "is_initialized", lambda: True)() else None


def accelerator_module() -> Any:
    accelerator = torch.accelerator.current_accelerator()
    return accelerator and torch.get_device_module(accelerator)


def with_current_stream(function: Callable[[], Any], spelling: str) -> Callable[[], Any]:
    """For another thread, which starts on device 0 and its default stream."""
    module = stream = None
    with suppress(RuntimeError):  # the backend is no device
        device = torch.device(spelling)
        with tolerating("the caller's stream"):
            module = torch.get_device_module(device)
            stream = None if device.type == "cpu" else module.current_stream(device)

    def run() -> Any:
        with ExitStack() as stack:
            if module and stream is not None:
                with tolerating("the caller's device and stream"):
                    module.set_device(stream.device)
                    stack.enter_context(module.stream(stream))
            return function()

    return run
