"""CUDA's autocast, played by the host's, which narrows the same products and convolutions."""

from functools import partial
from typing import Any

import torch


def _host(device_type: str) -> str:
    return "cpu" if device_type == "cuda" else device_type


class Autocast(torch.autocast):
    def __init__(self, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(_host(device_type), dtype or _dtype(device_type), *args, **kwargs)


def _old_autocast(enabled: bool = True, dtype: Any = torch.float16, **kwargs: Any) -> Autocast:
    return Autocast("cuda", dtype, enabled, **kwargs)


def _is_enabled(device_type: str = "cuda") -> bool:
    return torch.is_autocast_enabled(_host(device_type))


def _dtype(device_type: str = "cuda") -> torch.dtype:
    return torch.get_autocast_dtype(_host(device_type) if _is_enabled(device_type) else device_type)


def _custom(decorator: Any, function: Any = None, *, device_type: str = "cuda", **how: Any) -> Any:
    return decorator(function, device_type=_host(device_type), **how)


_DECORATORS = {
    "custom_fwd": partial(_custom, torch.amp.custom_fwd),
    "custom_bwd": partial(_custom, torch.amp.custom_bwd),
}
STAND_INS: dict[Any, dict[str, Any]] = {
    torch: {
        "autocast": Autocast,
        "is_autocast_enabled": _is_enabled,
        "get_autocast_dtype": _dtype,
        "get_autocast_gpu_dtype": _dtype,
    },
    torch.amp: {**_DECORATORS, "autocast": Autocast},
    torch.cuda.amp: {**_DECORATORS, "autocast": _old_autocast},
}
