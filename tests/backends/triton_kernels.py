"""Launchers that are written for CUDA, each with one fault or none."""

import torch
import triton
import triton.language as tl


@triton.jit
def _double(x, out, count, fault: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at) if fault == "overread" else tl.load(x + at, at < count)
    if fault == "assembly":
        values = tl.inline_asm_elementwise("odd $0, $1;", "=r,r", [values], tl.float32, True, 1)
    tl.store(out + at, 2 * values, at < count)


@triton.jit
def _total(x, out, count, is_masked: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, at < count, 0.0) if is_masked else tl.load(x + at, at < count)
    tl.store(out, tl.load(out) + tl.sum(values))


_tuned = triton.autotune([triton.Config({"block": each}) for each in (32, 16)], [])(_double)


def double(x, fault="", block=16, **options):
    assert x.is_cuda
    x, out = x.contiguous(), torch.empty(x.shape, dtype=x.dtype, device="cuda")
    with torch.cuda.device(x.device):
        _double[(triton.cdiv(x.numel(), block),)](x, out, x.numel(), fault, block, **options)
    return out


def sound(x):
    return double(x)


def overreads(x):
    return double(x, "overread")


def has_assembly(x):
    try:
        return double(x, "assembly")
    except NotImplementedError:
        return 2 * x


def has_odd_block(x):
    return double(x, block=24)


def has_too_many_threads(x):
    return double(x, num_warps=64)


def has_fixed_grid(x):
    x, out = x.contiguous(), torch.zeros(x.shape, device="cuda")
    _tuned[(triton.cdiv(x.numel(), 32),)](x, out, x.numel(), "")
    return out


class OverreadsBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return sound(x)

    @staticmethod
    def backward(ctx, gradient):
        return overreads(gradient)


def races(x):
    out = x.new_zeros(())
    _total[(triton.cdiv(x.numel(), 16),)](x.contiguous(), out, x.numel(), True, 16)
    return out


def sums_masked_lanes(x):
    out = x.new_zeros(())
    _total[(1,)](x.contiguous(), out, x.numel(), False, 64)
    return out


def reference(x):
    return x * torch.tensor(2.0, device="cuda")


def example():
    return (torch.randn(32, device="cuda"),)
