import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from support import tried
from torch import nn

from trueport.check.problem import make_problem
from trueport.check.reference.oracle import Oracle
from trueport.tensors.arguments import Arguments, Slot
from trueport.testing import assert_kernel

pytestmark = pytest.mark.filterwarnings("error")


class Affine(nn.Module):
    def __init__(self, function=lambda x, gain, shift: x * gain + shift):
        super().__init__()
        self.function = function
        self.gain = nn.Parameter(torch.linspace(1, 2, 6))
        self.shift = nn.Parameter(torch.linspace(-1, 1, 6))

    def forward(self, x, times=1):
        return self.function(x, self.gain, self.shift) * times


class Renamed(nn.Module):
    def __init__(self, other):
        super().__init__()
        self.b, self.a = copy.deepcopy([other.shift, other.gain])

    def forward(self, x):
        return torch.addcmul(self.b, x, self.a)


def weights(kernel, reference):
    problem = make_problem(kernel, reference, Arguments.of([torch.randn(4, 6)]))
    return [each.name for each in problem.operands if each.is_weight]


def test_weights_pair_by_name_or_by_value():
    other = Affine()
    other.shift.data += 1
    assert weights(Affine(), Affine()) == weights(Renamed(other), other) == ["gain", "shift"]
    assert weights(other, Affine()) == ["gain"]
    assert weights(torch.relu, Affine()) == []
    assert_kernel(Renamed(other), other, torch.randn(4, 6, requires_grad=True))


def test_weights_that_look_alike_are_not_guessed_at():
    reference = Affine()
    reference.shift.data.copy_(reference.gain)
    assert weights(Renamed(reference), reference) == []


@pytest.mark.parametrize("asks", [False, True])
def test_a_wrong_gradient_of_a_weight_is_found(asks):
    kernel = Affine(lambda x, gain, shift: x * gain + (3 * shift - 2 * shift.detach()))
    with pytest.raises(AssertionError, match=r"wrong-gradient.*gradient of shift"):
        assert_kernel(kernel, Affine(), torch.randn(4, 6, requires_grad=asks))


def test_a_module_for_inference_needs_no_gradients_unless_an_argument_does():
    none = Affine(lambda x, gain, shift: (x * gain + shift).detach())
    some = Affine(lambda x, gain, shift: (x * gain).detach() + shift)
    x = torch.randn(4, 6)
    assert [each.severity for each in tried(none, Affine(), x).observations] == ["note"]
    assert [each.severity for each in tried(some, Affine(), x).observations] == ["warning"]
    for kernel in (none, some):
        assert tried(kernel, Affine(), x.requires_grad_()).codes("error") == {"wrong-gradient"}


def test_a_write_to_a_weight_is_found_and_does_no_harm():
    kernel = Affine(lambda x, gain, shift: (x * gain + shift, gain.data.zero_())[0])
    with pytest.raises(AssertionError, match=r"undeclared-write.* of gain"):
        assert_kernel(kernel, Affine(), torch.randn(4, 6))
    assert kernel.gain.all()


def test_a_module_may_rely_on_its_weights_and_their_layout():
    class Packed(nn.Linear):
        def forward(self, x):
            assert self.weight.stride() == (1, 5)
            return x @ self.packed + self.bias.as_strided([5], [1])

    reference, kernel = nn.Linear(70, 5).requires_grad_(False), Packed(70, 5)
    kernel.load_state_dict(reference.state_dict())
    kernel.weight.data = kernel.weight.data.t().contiguous().t()
    kernel.packed = kernel.weight.detach().t().clone()
    assert_kernel(kernel, reference, torch.randn(2, 70))


@pytest.mark.parametrize("kernel", [Affine(), torch.relu])
def test_the_reference_has_an_fp64_run(kernel):
    reference = nn.Sequential(Affine(), nn.Linear(6, 3))
    problem = make_problem(kernel, reference, Arguments.of([torch.randn(4, 6)]))
    oracle = Oracle(problem, problem.arguments.tensors)
    assert oracle.precision.precise(*oracle.outputs).dtype == torch.float64


def test_a_function_may_stand_on_either_side():
    module, x = nn.Linear(6, 3), torch.randn(4, 6, requires_grad=True)
    assert_kernel(lambda x: F.linear(x, module.weight, module.bias), module, x)
    assert_kernel(module, lambda x: F.linear(x, module.weight, module.bias), x)


def test_statistics_are_compared_and_the_modules_are_left_as_they_were():
    class Functional(nn.BatchNorm1d):
        def forward(self, x):
            self.seen = x
            statistics = self.running_mean, self.running_var
            return F.batch_norm(x, *statistics, self.weight, self.bias, True, self.momentum)

    kernel, reference, x = Functional(6), nn.BatchNorm1d(6), torch.randn(9, 6)
    assert_kernel(kernel, reference, x)
    with pytest.raises(AssertionError, match="running_mean"):
        assert_kernel(Functional(6, momentum=0.5), reference, x)
    assert not hasattr(kernel, "seen")
    for module in (kernel, reference):
        assert not module.running_mean.any()
        assert not module.num_batches_tracked


def test_a_result_that_a_module_keeps_is_found():
    class Keeps(Affine):
        def forward(self, x):
            self.kept = getattr(self, "kept", super().forward(x).detach())
            return self.kept.clone()

    assert "stateful" in tried(Keeps(), Affine(), torch.randn(4, 6)).codes()


def test_other_arguments_may_have_other_weights_and_another_mode():
    module = nn.Sequential(Affine(), nn.Dropout(1.0))
    given = make_problem(module, module, Arguments.of([torch.ones(6)]))
    tensors = [torch.ones(1), torch.full([6], 2.0), torch.ones(6), torch.ones(2, 6)]
    for is_training, total in ((False, 36), (True, 0), (None, 0)):
        changes = {"named": [("", Slot(3))], "tensors": tensors, "is_training": is_training}
        other = given.with_arguments(replace(given.given, **changes))
        assert [each.is_weight for each in other.operands] == [False, True, True, False]
        assert other.kernel(tensors).sum() == other.reference(tensors).sum() == total
        assert module[1].training
    assert len(given.with_arguments(Arguments.of([torch.ones(6)])).operands) == 3


def test_recurrent_and_compiled_modules_run():
    lstm, x = nn.LSTM(6, 4), torch.randn(3, 2, 6)
    assert not tried(copy.deepcopy(lstm), lstm, x).codes()
    compiled = torch.compile(Affine(), backend="eager")
    assert not tried(compiled, Affine(), x, probes=("values", "gradients")).observations
