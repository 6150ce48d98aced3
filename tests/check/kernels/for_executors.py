"""Kernels and inputs for the executors of atk_plugins.py."""

from pathlib import Path

import torch
from support import tensor

PLUGINS = str(Path(__file__).with_name("atk_plugins.py"))
X = tensor([7, 13], name="x")
HALVES = tensor([9, 70], "fp16"), tensor([70, 11], "fp16")
SPEC = {"name": "case_spec", "type": "attr", "dtype": "non_param", "range_values": "600"}
GRAD_AND_Y = tensor([7, 13], name="grad"), tensor([7, 13], name="y")
IN_PLACE = {"aclnn_name": "aclnnInplaceDouble"}


def relu(x):
    return x.clamp(min=0)


def relu_that_drops_nan(x):
    return torch.where(x > 0, x, 0)


def relu_without_strides(x):
    return x.as_strided(x.shape, (x.shape[1], 1)).relu()


def relu_with_a_leaky_gradient(x):
    return x.relu().detach() + (x - x.detach()).nan_to_num(0, 0, 0)


def looped_matmul(x, y):
    total = torch.zeros(len(x), y.shape[1])
    for column, row in zip(x.float().T, y.float(), strict=True):
        total += column[:, None] * row
    return total.to(x.dtype)


def half_matmul(x, y):
    assert x.dtype == torch.float16
    return looped_matmul(x, y)


def matmul_into(x, y, out):
    assert out.dtype == torch.float16
    out.copy_(looped_matmul(x, y))


def short_matmul(x, y):
    return looped_matmul(x[:, :-1], y[:-1])


def lower_matmul(x, y):
    return x.tril() @ y


def double(x):
    return x + x


def double_(x):
    return x.add_(x)


def double_silently(x):
    x.add_(x)


def doubled_sum(x):
    return x.sum(-1) * 2


def log(x):
    assert not (x < 1).any()
    return x.log()


def log_that_saturates(x):
    return x.clamp(max=1e30).log()


def softmax_backward(grad, y):
    return y * (grad - (grad * y).sum(-1, keepdim=True))


def softmax_backward_without_the_sum(grad, y):
    return y * grad


def weighted(x, error=0.0):
    weights = torch.rand(x.shape, generator=torch.Generator().manual_seed(3))
    return (x.double() * (weights.double() + error)).float()


def roughly_weighted(x):
    return weighted(x, 0.01)


def cumsum(x, dim):
    assert dim == 1
    return x.cumsum(dim)


def shifted(x):
    return x.relu() + 0.5
