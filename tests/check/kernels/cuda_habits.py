"""Gives the toy device habits of CUDA's, with kernels that meet them. Only workers load it."""

import time
from pathlib import Path

import torch
import toy_device
from torch.utils.file_baton import FileBaton

aten = torch.library.Library("aten", "IMPL")
errors, built = [], []


def copy(source, destination, non_blocking=False):
    """An error sticks."""
    if errors:
        raise RuntimeError(errors[0])
    return toy_device.copy(source, destination)


def empty(size, dtype=None, **options):
    """Device memory does not come from malloc, so glibc does not poison it."""
    return toy_device.to_device(torch.zeros(size, dtype=dtype, device="cpu"))


def layer_norm(x, shape, weight, bias, eps):
    """Statistics are fp32."""
    wide, weight, bias = (each.cpu().float() for each in (x, weight, bias))
    y, *statistics = torch.native_layer_norm(wide, shape, weight, bias, eps)
    return y.to(x.dtype).to("toy"), *(each.to("toy") for each in statistics)


def attention(q, k, v, *more, **options):
    """It has no CPU kernel, pads its second result, and leaves the last two unwritten."""
    scores = q.cpu() @ k.cpu().mT
    padded = torch.empty(*q.shape[:2], 32, device="toy")
    padded[..., : q.shape[2]].copy_(scores.logsumexp(-1))
    unused = (torch.empty((), dtype=torch.int64, device="toy") for _ in range(2))
    return (scores.softmax(-1) @ v.cpu()).to("toy"), padded, *unused


class Event:
    """By the device's own clock, everything takes 3 ms."""

    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        pass

    def elapsed_time(self, end):
        return 3.0


aten.impl("_copy_from", copy, "PrivateUse1", allow_override=True)
aten.impl("empty.memory_format", empty, "PrivateUse1", allow_override=True)
aten.impl("native_layer_norm", layer_norm, "PrivateUse1")
aten.impl("_scaled_dot_product_efficient_attention", attention, "PrivateUse1")
torch.toy.Event = Event


def vectorized_relu(x):
    x = x.contiguous()
    errors.extend(["misaligned address"] * bool(x.data_ptr() % 16))
    return x.relu()


def relu_for_the_device(x):
    assert not x.is_cpu
    return x.relu()


def slow_at_first(x):
    time.sleep(0 if built else 4)
    built.append(True)
    return x.relu()


def hangs_in_a_build(x):
    baton = FileBaton(str(Path("lock").resolve()))
    assert baton.try_acquire()
    try:
        time.sleep(1000)
    finally:
        baton.release()
