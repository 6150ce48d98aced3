"""Small models, and compilers that go wrong only where a ReLU follows a sum."""

import operator

import torch
from torch import nn
from torch._dynamo import register_backend

WIDTH = 256


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)

    def forward(self, x):
        return torch.relu(self.norm(self.linear(x)) + x)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.dropout = nn.Sequential(Block(), Block(), Block()), nn.Dropout()

    def forward(self, x, *, scale):
        return {"scores": self.dropout(self.blocks(x)).softmax(1) * scale}


def example():
    return (torch.randn(8, WIDTH),), {"scale": 2.0}


def branching(x, scale):
    return torch.relu(x + x.sin()) if x.abs().sum() > 0 else x


def noisy(x, scale):
    return x + torch.rand_like(x)


def picky(x, scale):
    return x @ x


def _fusing(name, fused):
    def compiler(module, inputs):
        for node in module.graph.nodes:
            is_relu = node.target in (torch.relu, torch.ops.aten.relu.default)
            if is_relu and node.args[0].target in (operator.add, torch.ops.aten.add.Tensor):
                node.target, node.args = fused, node.args[0].args
        module.recompile()
        return module

    register_backend(compiler, name=name)


def _dropped(first, second):
    return first.relu()


def _detached(first, second):
    return (first + second.detach()).relu()


def _refused(first, second):
    raise KeyError("no such fusion")


_fusing("drops_a_residual", _dropped)
_fusing("loses_a_gradient", _detached)
_fusing("refuses_a_fusion", _refused)
