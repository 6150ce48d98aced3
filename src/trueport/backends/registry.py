"""From the text of `--backend` to a backend."""

from importlib import import_module
from importlib.metadata import entry_points

import torch

from trueport.backends.base import Backend
from trueport.errors import InputError, describe

# Each module has an `open_backend(option)`, and is imported only when it is named.
_BUILT_IN = "compile", "meta", "onnxruntime"


def open_backend(spelling: str) -> Backend:
    # cuDNN rounds fp32 to tf32 unless told not to, and a case that says fp32 means it.
    torch.backends.cudnn.allow_tf32 = False
    name, _, option = spelling.partition(":")
    backend: Backend
    try:
        if name in _BUILT_IN:
            backend = import_module(f"{__package__}.{name}").open_backend(option)
        elif name != "cpu" and (found := entry_points(group="trueport.backends", name=name)):
            backend = next(iter(found)).load()(option)
        else:
            torch.empty(1, device=spelling).cpu()
            backend = Backend(spelling)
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
