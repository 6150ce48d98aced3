"""Checking in the user's own process, without the user's program noticing."""

import random
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

Result = TypeVar("Result")


def apart(work: Callable[[], Result]) -> Result:
    """Dispatch modes, autocast and grad mode belong to a thread, so a new one is free of them."""
    with _state_restored(), ThreadPoolExecutor(1, "trueport") as thread:
        return thread.submit(work).result()


@contextmanager
def _state_restored() -> Iterator[None]:
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for read, write in _settings():
            stack.callback(write, read())
        torch.set_float32_matmul_precision("highest")
        yield


def _settings() -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    yield torch.get_rng_state, torch.set_rng_state
    yield np.random.get_state, np.random.set_state
    yield random.getstate, random.setstate
    yield torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    cudnn = torch.backends.cudnn
    yield (lambda: cudnn.allow_tf32), (lambda allowed: setattr(cudnn, "allow_tf32", allowed))
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        module = torch.get_device_module(accelerator)
        for suffix in ("_all", ""):
            if read := getattr(module, f"get_rng_state{suffix}", None):
                yield read, getattr(module, f"set_rng_state{suffix}")
                break
