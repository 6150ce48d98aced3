"""One H100, as `torch.cuda` describes it."""

from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from trueport.backends.pretence.state import refuse

H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    total_memory=80 << 30,
    multi_processor_count=132,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    L2_cache_size=50 << 20,
    is_integrated=0,
    is_multi_gpu_board=0,
)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


@contextmanager
def _unchanged(*args: Any, **kwargs: Any) -> Any:
    """Some of what it stands for are decorators too."""
    yield


def _graph(*args: Any, **kwargs: Any) -> None:
    refuse("CUDA graphs need a GPU")


class _Graph:
    __init__ = _graph


def _eager(model: Any = None, **options: Any) -> Any:
    """The compiler would see the truth, and build C++ for the host."""
    return _eager if model is None else model


_IDLE = (
    *("init", "set_device", "empty_cache", "ipc_collect", "reset_peak_memory_stats"),
    *("reset_max_memory_allocated", "set_per_process_memory_fraction"),
)

STAND_INS: dict[Any, dict[str, Any]] = {
    torch: {"compile": _eager},
    torch.version: {"cuda": "12.8"},
    torch.cuda: {
        **dict.fromkeys(_IDLE, _always(None)),
        # Random numbers "on the GPU" come from the host's generator.
        **dict.fromkeys(("manual_seed", "manual_seed_all"), torch.default_generator.manual_seed),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), _always(True)),
        "device_count": _always(1),
        "current_device": _always(0),
        **dict.fromkeys(("device", "device_of"), _always(nullcontext())),
        "get_device_properties": _always(H100),
        "get_device_capability": _always((H100.major, H100.minor)),
        "get_device_name": _always(H100.name),
        "get_arch_list": _always(["sm_90"]),
        "mem_get_info": _always((H100.total_memory, H100.total_memory)),
        "is_current_stream_capturing": _always(False),
        "CUDAGraph": _Graph,
        **dict.fromkeys(("graph", "graph_pool_handle", "make_graphed_callables"), _graph),
    },
    torch.cuda.nvtx: {
        **dict.fromkeys(("range_push", "range_pop", "range_start", "range_end"), _always(0)),
        "mark": _always(None),
        "range": _unchanged,
    },
    torch.accelerator: {
        "is_available": _always(True),
        "current_accelerator": _always(torch.device("cuda")),
        "device_count": _always(1),
        "current_device_index": _always(0),
        "set_device_index": _always(None),
        "device_index": _always(nullcontext()),
    },
}
