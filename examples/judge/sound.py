"""Keeps a running maximum, so that no exponential overflows."""

import torch
import triton
import triton.language as tl


@triton.jit
def logsumexp(source, target, width, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    top, total = -float("inf"), 0.0
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(source + row * width + at, mask=at < width, other=-float("inf"))
        higher = tl.maximum(top, tl.max(x, 0))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(x - higher), 0)
        top = higher
    tl.store(target + row, top + tl.log(total))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        result = torch.empty(len(x), device="cuda")
        logsumexp[(len(x),)](x.contiguous(), result, x.shape[1], BLOCK=1024)
        return result
