"""Kernels and examples that a search names by their SPEC."""

import torch


def double(x):
    return x * 2


def first_block(x):
    return 2 * x * (torch.arange(x.shape[-1]) < 8)


def picky(x):
    raise ValueError("not today")


class Layer(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 3)


class FewRows(Layer):
    def forward(self, x):
        return x @ self.weight.T + self.bias * (len(x) <= 4)


def example():
    return (torch.randn(4, 8),)


def by_name():
    return (), {"x": torch.randn(2, 4)}


def broken():
    raise RuntimeError("no data\nanywhere")


def never(x):
    return False
