"""A Triton kernel with and without its mask. With no GPU, it runs in the emulator.

trueport check examples/add.json --kernel examples/triton_add.py:unmasked
"""

import torch
import triton
import triton.language as tl

BLOCK = 128


@triton.jit
def _add(x, y, result, count, is_masked: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    total = tl.load(x + at, at < count) + tl.load(y + at, at < count)
    if is_masked:
        tl.store(result + at, total, at < count)
    else:
        tl.store(result + at, total)


def _launch(x, y, is_masked):
    assert x.is_cuda
    x, y = x.contiguous(), y.contiguous()
    result = torch.empty_like(x)
    _add[(triton.cdiv(x.numel(), BLOCK),)](x, y, result, x.numel(), is_masked, BLOCK)
    return result


def masked(x, y):
    return _launch(x, y, True)


def unmasked(x, y):
    """Every value that it returns is right. It also writes past the end of the result."""
    return _launch(x, y, False)
