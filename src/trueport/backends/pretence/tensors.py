"""Making and moving tensors, and asking where they are."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from trueport.backends.pretence.disguise import Relayed
from trueport.backends.pretence.state import ACTIVE, GPU, stand_in_device, true_device
from trueport.torch_private import default_device_module

_LIKE = "empty", "zeros", "ones", "full", "rand", "randn", "randint"
_FACTORIES = (
    *_LIKE,
    *(f"{name}_like" for name in _LIKE),
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty_strided", "empty_permuted"),
    *("arange", "range", "linspace", "logspace", "eye", "randperm", "normal"),
    *("tril_indices", "triu_indices", "sparse_coo_tensor", "sparse_csr_tensor"),
    *(f"{name}_window" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")),
)
_NEW = "empty", "empty_strided", "zeros", "ones", "full", "tensor"
_TYPES = "Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool"


def _placing(function: Callable[..., Any], position: int | None = None) -> Relayed:
    """`function`, with its device translated. It takes that by name, or at `position`."""

    @wraps(function)
    def place(*args: Any, **kwargs: Any) -> Any:
        if position is not None and position < len(args):
            args = (*args[:position], true_device(args[position]), *args[position + 1 :])
        for name in kwargs.keys() & {"device", "map_location"}:
            kwargs[name] = true_device(kwargs[name])
        kwargs.pop("pin_memory", None)
        return function(*args, **kwargs)

    return Relayed(place)


def _is_cuda(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda or tensor.device == stand_in_device()


def _shown(device: torch.device) -> torch.device:
    return GPU if device == stand_in_device() else device


def _cuda(tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **how: Any) -> Any:
    return tensor.to(stand_in_device(), **how)


def _type(tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if isinstance(dtype, str):
        dtype = dtype.replace(".cuda.", ".")
    return tensor.type(dtype, *args, **kwargs) if dtype else tensor.type()


def _set_default_device(device: Any) -> None:
    device, before = true_device(device), torch.get_default_device()
    if torch.device(device or "cpu") != before:
        if ACTIVE:
            ACTIVE[-1].undo.callback(
                torch.set_default_device, None if before.type == "cpu" else before
            )
        torch.set_default_device(device)


class _LikeGenerator(type):
    """What it makes are plain generators, and those are its instances."""

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return torch.Generator()

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Generator)


STAND_INS: dict[Any, dict[str, Any]] = {
    torch: {
        **{name: _placing(getattr(torch, name)) for name in _FACTORIES},
        "load": _placing(torch.load, 1),
        "Generator": _LikeGenerator("Generator", (), {}),
        "set_default_device": _set_default_device,
        "get_default_device": lambda: _shown(torch.get_default_device()),
    },
    torch.fft: {name: _placing(getattr(torch.fft, name)) for name in ("fftfreq", "rfftfreq")},
    torch.cuda: {f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TYPES},
    # `with torch.device("cuda")` looks this up.
    default_device_module: {"DeviceContext": _placing(default_device_module.DeviceContext, 0)},
    torch.nn.Module: {"to": _placing(torch.nn.Module.to, 1)},
    torch.Tensor: {
        **{f"new_{name}": _placing(getattr(torch.Tensor, f"new_{name}")) for name in _NEW},
        "to": _placing(torch.Tensor.to, 1),
        "cuda": Relayed(_cuda),
        "type": _type,
        "device": property(lambda tensor: _shown(tensor.device)),
        "is_cuda": property(_is_cuda),
        "is_cpu": property(lambda tensor: tensor.is_cpu and not _is_cuda(tensor)),
        "is_meta": property(lambda tensor: tensor.is_meta and not _is_cuda(tensor)),
        "get_device": lambda tensor: max(tensor.get_device(), 0) if _is_cuda(tensor) else -1,
        "pin_memory": lambda tensor, device=None: tensor,
        "record_stream": lambda tensor, stream: None,
    },
}
