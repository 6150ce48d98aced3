"""What can be found of a kernel that has only itself to be held to."""

import itertools
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from kernels import raw
from support import trial_of, tried
from torch import nn

from trueport.check.probes import gradients
from trueport.check.sources.example import problem_of
from trueport.testing import assert_kernel

DTYPES = torch.float32, torch.bfloat16


def data(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def only_in(dtype, function):
    def kernel(x):
        assert x.dtype == dtype
        return function(x)

    return kernel


def scaling_the_gradient(x, factor):
    x = x.clone()
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient * factor)
    return x


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: x.softmax(-1),
        lambda x: x.mul_(2),
        lambda x: x.t()[1:],
        lambda x: F.dropout(x, 0.3),
        lambda x: x.topk(3),
        lambda x: (x.exp(), x.detach().sum(1)),
        nn.Sequential(nn.Linear(33, 4), nn.BatchNorm1d(4), nn.ReLU()),
    ],
)
def test_a_pass_says_that_values_were_not_compared(kernel):
    seen = tried(kernel, None, data(7, 33).requires_grad_() * 1)
    assert not seen.codes()
    assert "values were not compared" in seen.observations[0].message
    assert set(seen.probes) == {"memory", "contract", "state", "layout", "gradients"}


def overruns(x):
    result = torch.empty(x.shape)
    raw(result, x.numel() + 2).zero_()
    return result.copy_(x)


def skips_a_column(x):
    result = torch.empty(x.shape)
    result[:, :-1] = x[:, :-1]
    return result


def ignores_strides_and_dtype(x):
    words = raw(x).view(torch.float32)[: x.numel()]
    return words.view(x.shape).tanh().to(x.dtype)


def drifting(share):
    calls = itertools.count()
    return lambda x: x * (1 + share * next(calls))


def reusing_its_result():
    result = torch.empty(7, 33)
    return lambda x: result.copy_(x)


@pytest.mark.parametrize(
    ("kernel", "code"),
    [
        (overruns, "out-of-bounds-write"),
        (lambda x: x * raw(x.contiguous(), x.numel() + 1)[-1].sign(), "out-of-bounds-read"),
        (skips_a_column, "unwritten-output"),
        (ignores_strides_and_dtype, "layout-dependent"),
        (drifting(1), "stateful"),
        (drifting(0.002), "stateful"),
        (reusing_its_result(), "stateful"),
    ],
)
def test_a_fault_needs_no_reference(kernel, code):
    assert tried(kernel, None, data(7, 33)).codes("error") == {code}


def test_another_order_of_a_sum_is_no_fault():
    seeds = itertools.count()

    def kernel(x):
        order = torch.randperm(x.shape[1], generator=torch.Generator().manual_seed(next(seeds)))
        return x[:, order].sum(1)

    assert not tried(kernel, None, data(7, 500)).codes()


def test_a_result_that_never_changes_is_doubted():
    kept = data(7, 33).exp()
    assert tried(lambda x: kept.clone(), None, data(7, 33)).codes("warning") == {"stateful"}
    assert not tried(torch.zeros_like, None, data(7, 33)).codes()


def test_a_kernel_that_refuses_its_example_is_no_pass():
    seen = tried(lambda x: 1 / 0, None, data(3))
    assert seen.skipped
    assert "the kernel does not take the inputs: ZeroDivisionError" in seen.observations[0].message
    with pytest.raises(ValueError, match="the reference is None"):
        assert_kernel(torch.abs, None, data(3))


def test_aliases_and_scratch_hold():
    def spoils(x):
        result = x.exp()
        x.fill_(x.stride(0))
        return result

    x = data(6, 10)
    assert not tried(lambda x, front: (front.zero_(), x.sum(1))[1], None, x, x[:, :4]).codes()
    assert not tried(spoils, None, x, overwrites=("x",)).codes()


ROUGH = {
    "relu": torch.relu,
    "sort": lambda x: x.sort().values,
    "sum of kinks": lambda x: (x - 0.5).abs().sum(),
    "jumps": lambda x: x * x.floor(),
    "fast": lambda x: (300 * x).sin(),
    "flat": lambda x: x.softmax(-1).sum(-1),
    "absorbed": lambda x: x + 1000,
    "rounds inside": lambda x: x + x.bfloat16().exp().to(x.dtype),
    "straight through": lambda x: x + ((32 * x).round() / 32 - x).detach(),
    "masked": lambda x: x.masked_fill(x > 1, -torch.inf),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", ROUGH)
def test_finite_differences_convict_no_right_gradient(name, dtype):
    x = data(16, 130, dtype=dtype)
    for kernel in ROUGH[name], only_in(dtype, ROUGH[name]):
        for given in x, (2 * x).round() / 2, x[:1, :1]:
            given = given.clone().requires_grad_()
            assert not tried(kernel, None, given, probes=("gradients",)).codes("error")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("factor", [0, 2])
@pytest.mark.parametrize("function", [F.gelu, torch.relu, lambda x: x.square().mean()])
def test_finite_differences_convict_a_wrong_one(function, factor, dtype):
    def kernel(x):
        return function(scaling_the_gradient(x, factor))

    x = data(7, 33, dtype=dtype).requires_grad_()
    for each in kernel, only_in(dtype, kernel):
        found = tried(each, None, x, probes=("gradients",)).the("wrong-gradient")
        assert found.severity == "error"
        assert ("fp64" in found.message) == (each is kernel)


def test_one_wrong_column_of_a_weights_gradient_is_found():
    class Gain(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.zeros(33))

        def forward(self, x):
            return x * (1 + scaling_the_gradient(self.gain, torch.arange(33) < 32))

    found = tried(Gain(), None, data(7, 33)).the("wrong-gradient")
    assert "the gradient of gain" in found.message


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, backward):
        ctx.x, ctx.backward = x.detach(), backward
        return x.exp()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.backward(ctx.x, upstream), None


@pytest.mark.parametrize(
    ("backward", "code"),
    [
        (lambda x, upstream: 1 / 0, "crash"),
        (lambda x, upstream: x.exp_() * upstream, "undeclared-write"),
        (lambda x, upstream: skips_a_column(x.exp() * upstream), "wrong-gradient"),
        (lambda x, upstream: x.exp() * raw(upstream).view(x.shape), "wrong-gradient"),
    ],
)
def test_other_faults_of_a_backward_pass(backward, code):
    x = data(7, 33).requires_grad_()
    assert tried(lambda x: Exp.apply(x, backward), None, x).codes("error") == {code}


def test_other_arguments_have_no_reference_either():
    x = data(7, 33).requires_grad_()
    given = problem_of(lambda x: scaling_the_gradient(x, len(x) / 7).sin(), None, [x], {})
    other = given.with_arguments(replace(given.given, tensors=[data(3, 5)], geometries=()))
    assert not other.has_reference
    for problem in given, other:
        trial = trial_of(problem, is_brief=True)
        gradients.examine(trial)
        assert trial.has_failed == (problem is other)
