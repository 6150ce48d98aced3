"""Arguments that alias, and those that a kernel may overwrite."""

from collections import OrderedDict, defaultdict
from dataclasses import replace

import pytest
import torch
from support import trial_of, tried

from trueport.check.probes import choose_probes, run_probes
from trueport.check.problem import make_problem
from trueport.check.settings import Settings
from trueport.errors import InputError
from trueport.tensors.arguments import Arguments, Slot
from trueport.tensors.layouts import LAYOUTS
from trueport.testing import assert_kernel

pytestmark = pytest.mark.filterwarnings("error")


def negate_front(out, x):
    out.copy_(x)[:, :3].neg_()


def negate_front_in_place(out, x):
    out[:, :3].neg_()


@pytest.mark.parametrize("again", [lambda x: x, lambda x: x[:]])
def test_one_tensor_given_twice_is_one_operand(again):
    x = torch.randn(5, 8)
    problem = make_problem(negate_front, negate_front, Arguments.of([x, again(x)]))
    assert [value for _, value in problem.given.named] == [Slot(0)] * 2
    assert [(each.name, each.is_destination) for each in problem.operands] == [("out", False)]
    assert_kernel(negate_front_in_place, negate_front, x, again(x))


@pytest.mark.parametrize("reference", [negate_front, None])
def test_other_arguments_may_make_one_of_two_and_leave_a_slot_unused(reference):
    def clears_first(out, x):
        negate_front(out.zero_(), x)

    tensors = [torch.randn(5, 8), torch.randn(5, 8, requires_grad=True)]
    for kernel in negate_front, clears_first:
        given = make_problem(kernel, reference, Arguments.of(tensors))
        trial = trial_of(given.with_arguments(replace(given.given, named=[("", Slot(1))] * 2)))
        trial.probes = choose_probes(Settings(), trial.backend)
        run_probes(trial, False, lambda error: False)
        assert trial.has_failed == bool(reference and kernel is clears_first)


def test_a_second_first_call_keeps_the_layouts():
    def ignores_strides(x):
        return x.as_strided(x.shape, (8, 1)) + 1

    (transposed,) = (each for each in LAYOUTS if each.name == "transposed")
    problem = make_problem(ignores_strides, lambda x: x + 1, Arguments.of([torch.randn(5, 8)]))
    assert trial_of(problem, layouts={0: transposed}).discrepancy


def test_a_builtin_may_write_to_its_input():
    x = torch.randn(5, 8)
    assert_kernel(torch.add, torch.add, x, 1, out=x)


def double_front(x, out):
    return out.copy_(2 * x[:, :4])


@pytest.mark.parametrize("with_gradient", [False, True])
def test_a_destination_stays_a_view_of_the_input(with_gradient):
    x = torch.randn(6, 10, requires_grad=with_gradient) * 1
    assert_kernel(lambda x, out: out.mul_(2), double_front, x, x[:, :4])
    with pytest.raises(AssertionError, match="wrong-values"):
        assert_kernel(lambda x, out: out.mul_(3), double_front, x, x[:, :4])


def test_the_reference_sees_its_own_write_through_another_view():
    def reference(x, front):
        front.zero_()
        return x.sum(1)

    def too_early(x, front):
        total = x.sum(1)
        front.zero_()
        return total

    x = torch.randn(6, 10)
    assert_kernel(reference, reference, x, x[:, :4])
    with pytest.raises(AssertionError, match="wrong-values"):
        assert_kernel(too_early, reference, x, x[:, :4])


def test_slices_of_one_tensor_stay_side_by_side_and_are_still_told_apart():
    def reference(q, k, v):
        q.mul_(2), k.mul_(2)
        return v + 1

    def in_one_go(q, k, v):
        q.as_strided((5, 8), q.stride()).mul_(2)
        torch.autograd.graph.increment_version(k)
        return v + 1

    parts = torch.randn(5, 12).split(4, 1)
    assert_kernel(in_one_go, reference, *parts)
    with pytest.raises(AssertionError, match=r"undeclared-write.* of v "):
        assert_kernel(lambda q, k, v: (reference(q, k, v), v.zero_())[0], reference, *parts)


def test_an_operator_may_write_a_view_of_its_input():
    @torch.library.custom_op("aliased::double_front", mutates_args=["out"])
    def kernel(x: torch.Tensor, out: torch.Tensor) -> None:
        out.mul_(2)

    x = torch.randn(6, 10)
    assert_kernel(kernel, double_front, x, x[:, :4])


class Batch(list):
    pass


@pytest.mark.parametrize(
    "holding",
    [lambda x: OrderedDict({0: x}), lambda x: defaultdict(int, {0: x}), lambda x: Batch([x])],
)
def test_tensors_in_a_subclass_of_dict_or_list_are_copied(holding):
    held = holding(torch.ones(9))

    def reference(given):
        assert type(given) is type(held)
        return -given[0]

    with pytest.raises(AssertionError, match="undeclared-write"):
        assert_kernel(lambda given: given[0].neg_() * 1, reference, held)
    assert held[0].sum() == 9


class SquareOverItsInput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, overrun):
        ctx.x, ctx.overrun = x.detach(), overrun
        return x * x

    @staticmethod
    def backward(ctx, upstream):
        if ctx.overrun:
            ctx.x.as_strided([ctx.x.numel() + 1], [1])[-1] = 0
        return ctx.x.mul_(2 * upstream), None


def square(x, bias=None):
    return x * x


def square_in_place(x, bias=None):
    return x.pow_(2)


def square_with_a_thrifty_backward(x):
    return SquareOverItsInput.apply(x, False)


@pytest.mark.parametrize("kernel", [square_in_place, square_with_a_thrifty_backward])
def test_a_kernel_may_overwrite_what_is_named(kernel):
    x = torch.randn(7, 9, requires_grad=True)
    assert "undeclared-write" in tried(kernel, square, x).codes()
    assert not tried(kernel, square, x, overwrites=("x",)).observations


def test_scratch_is_still_between_guards_in_the_backward_pass():
    x = torch.randn(7, 9, requires_grad=True)
    seen = tried(lambda x: SquareOverItsInput.apply(x, True), square, x, overwrites=("x",))
    assert seen.codes() == {"out-of-bounds-write"}


def test_what_the_reference_writes_too_is_compared():
    seen = tried(lambda x: x.mul_(3), lambda x: x.mul_(2), torch.randn(9), overwrites=("x",))
    assert seen.codes() == {"wrong-values"}


def test_only_parameters_can_be_named():
    assert not tried(square, square, torch.randn(9), overwrites=("bias",)).codes()
    with pytest.raises(InputError, match=r"^overwrites: the kernel has no .* 'y'; it has x, bias$"):
        tried(square, square, torch.randn(9), overwrites=("y",))


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match="'half'; choose from tf32, bf16, fp16, fp8"):
        Settings(precision="half").validate()
