import pytest
import torch
from support import trial_of, tried

from trueport.check.probes import gradients
from trueport.check.sources.example import problem_of
from trueport.testing import explore


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, read):
        ctx.read = read
        return 2 * x

    @staticmethod
    def backward(ctx, upstream):
        return 2 * ctx.read(upstream), None


def double(x):
    return 2 * x


def data():
    return torch.linspace(-2, 2, 35).view(5, 7).requires_grad_()


def test_an_error_in_the_forward_call_is_no_wrong_gradient():
    def kernel(x):
        if x.requires_grad:
            raise ValueError("for inference only")
        return 2 * x

    seen = tried(kernel, double, data())
    assert seen.codes() == {"crash"}
    assert "when its arguments require gradients, raised ValueError" in seen.the("crash").message


@pytest.mark.parametrize(
    ("strides", "words"),
    [
        (lambda given: (7, given.stride(1)), "gapped between rows"),
        (lambda given: (given.stride(0), given.stride(1) or 1), "expanded from one value"),
    ],
)
def test_the_incoming_gradient_need_not_be_dense(strides, words):
    def read(upstream):
        return upstream.as_strided(upstream.shape, strides(upstream))

    found = tried(lambda x: Doubling.apply(x, read), double, data()).the("wrong-gradient")
    assert f"with the incoming gradient {words}" in found.message


def test_the_incoming_gradient_is_scratch_only_if_that_is_stated():
    def kernel(x):
        return Doubling.apply(x, lambda upstream: upstream.clone() + 0 * upstream.zero_())

    for overwrites, causes in (([], ["incoming"]), (["grad_output"], [])):
        options = {"budget": 0, "keep": None, "raise_exception": False}
        report = explore(kernel, double, (data(),), overwrites=overwrites, **options)
        assert [each.cause for each in report.findings if each.severity == "error"] == causes


def test_a_brief_trial_makes_one_backward_pass():
    passes = []

    def kernel(x, y):
        return x * Doubling.apply(y, lambda upstream: passes.append(1) or 3 * upstream)

    problem = problem_of(kernel, lambda x, y: 2 * x * y, [data(), data()], {})
    gradients.examine(trial := trial_of(problem, is_brief=True))
    assert trial.has_reported("wrong-gradient")
    assert len(passes) == 1
