"""Problems in KernelBench's form, and answers to them, as text."""

from textwrap import dedent, indent

IMPORTS = """\
import gc, sys, threading, time
import torch
import torch.nn as nn
import triton
import triton.language as tl
"""


def problem(forward, inputs, sizes, init="", arguments=""):
    return f"""\
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        {init}

    def forward(self, x, *more):
        return {forward}

{sizes}

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return [{arguments}]
"""


def answer(kernels, forward, init="", arguments="", top=""):
    return f"""{IMPORTS}
{dedent(kernels)}
{dedent(top)}

class ModelNew(nn.Module):
    def __init__(self, {arguments}):
        super().__init__()
        self.calls, self.kept = 0, {{}}
{indent(dedent(init), " " * 8)}

    def forward(self, x, *more):
{indent(dedent(forward), " " * 8)}
"""


SQUASH = problem("x / (1 + x.abs())", "torch.rand(rows, width)", "rows, width = 8, 256")


def squash_kernel(value="x / (1 + tl.abs(x))", mask="at < count", decorator="", block=256):
    return f"""
{decorator}
@triton.jit
def squash_kernel(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at, mask={mask})
    tl.store(target + at, {value}, mask={mask})

def squash(x, out=None):
    assert x.is_cuda
    out = torch.empty_like(x) if out is None else out
    grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)
    squash_kernel[grid](x, out, x.numel(){"" if decorator else f", BLOCK={block}"})
    return out
"""


def squash(forward="return squash(x)", top="", **kernel):
    return answer(squash_kernel(**kernel), forward, top=top)


ROW_MAX = problem("x.amax(1)", "torch.rand(rows, width)", "rows, width = 16384, 65536")


def row_max(other="-float('inf')", end="width", stride="width", wide=".to(tl.int64)", block=2048):
    kernel = f"""
    @triton.jit
    def row_max(source, target, width, BLOCK: tl.constexpr):
        row = tl.program_id(0){wide}
        best = tl.full([BLOCK], -float("inf"), tl.float32)
        for start in range(0, {end}, BLOCK):
            at = start + tl.arange(0, BLOCK)
            x = tl.load(source + row * {stride} + at, mask=at < width, other={other})
            best = tl.maximum(best, x)
        tl.store(target + row, tl.max(best, 0))
    """
    forward = f"""
    out = torch.empty(x.shape[0], device="cuda")
    row_max[(x.shape[0],)](x, out, x.shape[1], BLOCK={block})
    return out
    """
    return answer(kernel, forward)


SCALED = problem(
    "self.linear(x) * self.gain",
    "torch.rand(rows, width)",
    "rows, width, features = 6, 32, 16",
    "self.linear, self.gain = nn.Linear(width, features), nn.Parameter(torch.ones(features))",
    "width, features",
)


def scaled(init, product="self.fc(x)", gain="self.scale", value="y * g"):
    kernel = f"""
    @triton.jit
    def scale(source, gains, target, features, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.program_id(0) * features
        y = tl.load(source + row + at, mask=at < features)
        g = tl.load(gains + at, mask=at < features)
        tl.store(target + row + at, {value}, mask=at < features)
    """
    forward = f"""
    y = {product}
    out = torch.empty_like(y)
    scale[(len(y),)](y, {gain}, out, y.shape[1], BLOCK=triton.next_power_of_2(y.shape[1]))
    return out
    """
    return answer(kernel, forward, init, "width, features")
