import pytest
import torch

from trueport.check.problem import THE_REFERENCE, Contract, make_problem
from trueport.tensors.arguments import Arguments


def scaled(x, factor=1.0):
    return x * factor


def scaled_into(x, out, factor=1.0):
    return out.copy_(x * factor)


def test_real_arguments_become_operands_and_are_copied():
    x, pair = torch.ones(4, 6)[:, ::2], [torch.ones(2, requires_grad=True), torch.ones(3)]
    problem = make_problem(THE_REFERENCE, lambda x, pair: x, Arguments.of([x], {"pair": pair}))
    x.zero_()
    assert [(each.name, each.needs_gradient) for each in problem.operands] == [
        ("x", False),
        ("pair[0]", True),
        ("pair[1]", False),
    ]
    assert problem.arguments.geometries[0].strides == (6, 2)
    assert problem.kernel(problem.arguments.tensors).sum() == 12


@pytest.mark.parametrize(
    ("kernel", "schema", "contract"),
    [
        (torch.ops.aten.mul_.Scalar, None, Contract({0}, {0}, is_binding=True, is_registered=True)),
        (lambda x, y: x.mul_(y), torch.ops.aten.mul_.Scalar, Contract({0}, {0})),
        (lambda x, y: x.mul_(y), None, Contract()),
    ],
)
def test_only_the_kernels_own_schema_binds_it(kernel, schema, contract):
    arguments = Arguments.of([torch.ones(3), 2])
    assert make_problem(kernel, torch.Tensor.mul_, arguments, schema).contract == contract


def test_other_arguments_may_differ_in_shapes_dtypes_and_scalars():
    first = make_problem(scaled, scaled, Arguments.of([torch.ones(3)]), subject="mine", seed=7)
    other = first.with_arguments(Arguments.of([torch.ones(2, 5).half()], {"factor": 3}))
    assert (other.subject, other.seed) == ("mine", 7)
    for side in (other.kernel, other.reference):
        assert torch.equal(side(other.arguments.tensors), torch.full((2, 5), 3.0).half())
    assert first.kernel(first.arguments.tensors).tolist() == [1, 1, 1]


def test_a_kernels_destinations_follow_the_other_arguments():
    first = make_problem(scaled_into, scaled, Arguments.of([torch.ones(3)]))
    other = first.with_arguments(Arguments.of([torch.ones(2, 5)]))
    assert [(each.name, each.is_destination) for each in other.operands] == [
        ("x", False),
        ("out", True),
    ]
    assert [each.shape for each in other.arguments.draw(1)] == [(2, 5)] * 2


def test_arguments_that_do_not_fit_name_the_function():
    with pytest.raises(TypeError, match="do not fit scaled"):
        make_problem(scaled, torch.addcmul, Arguments.of([torch.ones(3)] * 3))
