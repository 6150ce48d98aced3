"""What a case's name means, and how its arguments reach the operator."""

import pytest
import torch
from support import attr, case, examine, tensor

from trueport.errors import InputError

X = tensor([3, 4])


@pytest.mark.parametrize(
    "name",
    [
        *("torch.load", "torch.save", "torch.os.system", "torch.hub.load", "torch.from_file"),
        *("torch.ops.aten.from_file", "aten::from_file", "aten::_print", "torch.ops.load_library"),
        *("torch.serialization.pickle.loads", "torch.nn.functional.warnings.warn", "torch.compile"),
        *("torch.Tensor.apply_", "torch.Tensor.__class__", "torch.manual_seed", "torch.jit.load"),
        *(
            "torch.nn.DataParallel",
            "torch.nn.functional.torch.load",
            "torch.masked._ops.warnings.warn",
        ),
        *("os.system", "builtins.eval", "__import__('os').getcwd", "torch.abs(1)"),
    ],
)
def test_a_case_file_names_operators_and_nothing_else(name):
    with pytest.raises(InputError, match=r"case 0: name: .*(not an operator|unknown operator)"):
        examine(case(name, attr("text")))


def double(x):
    return x * 2


def test_a_loaded_module_offers_its_own_functions_only():
    seen = examine(case(f"{__name__}.double", X), load=(__name__,))
    assert [each.code for each in seen.observations] == ["own-reference"]
    with pytest.raises(InputError, match="unknown operator"):
        examine(case(f"{__name__}.double", X))
    with pytest.raises(InputError, match="not a public function"):
        examine(case(f"{__name__}.examine", X), load=(__name__,))


@pytest.mark.parametrize(
    ("aclnn_name", "inputs", "operator"),
    [
        ("aclnnInplaceZero", [X], "aten::zero_"),
        ("InplaceZero", [X], "aten::zero_"),
        ("aclnnAdds", [X, attr(2.0), attr(1)], "aten::add.Scalar"),
        ("aclnnAdd", [X, X, attr(1)], "aten::add.Tensor"),
        ("aclnnInplaceMuls", [X, attr(2.0)], "aten::mul_.Scalar"),
        ("aclnnEqScalar", [X, attr(2.0)], "aten::eq.Scalar"),
        ("aclnnMm", [X, tensor([4, 2]), attr(1, "cubeMathType")], "aten::mm"),
    ],
)
def test_the_operator_is_derived_from_aclnn_name(aclnn_name, inputs, operator):
    seen = examine(case("label", *inputs, aclnn_name=aclnn_name))
    assert seen.subject == operator
    assert operator in seen.the("reference-chosen").message
    assert not seen.codes()


def test_an_unclear_aclnn_name_asks_for_a_reference():
    written = case("label", X, X, X, aclnn_name="aclnnRelu")
    with pytest.raises(InputError, match=r"aclnn_name: .*pass --reference"):
        examine(written)
    assert examine(written, reference="aten::addcmul").subject == "aten::addcmul"


LINEAR = case("torch.nn.Linear", X, api_type="method", method_inputs=[attr(4), attr(5)])


@pytest.mark.parametrize(
    "written",
    [
        case("torch.cat", [X | {"type": "tensors"}] * 2, attr(1, "dim")),
        case("torch.permute", X, attr([1, 0])),
        case("torch.unique", tensor([30], "int32")),
        case("torch.sum", X, attr("fp64", "dtype") | {"dtype": "torch_dtype"}),
        case("torch.clamp", X, attr(0) | {"range_values": "default"}, attr(1.0)),
        case("torch.add", X, X, tensor([3, 4], name="out"), outputs="out"),
        case("torch.ops.aten.add.Tensor", tensor([3], "complex64"), tensor([], "fp64")),
        case("torch.abs", tensor([3, 4], values=["null"])),
        case("torch.empty", attr([3, 4])),
        case("torch.rand", attr([3, 4])),
        case("torch.Tensor.t_", X),
        case("torch.linalg.eigvals", tensor([4, 4])),
        case("masked_fill_", tensor([4], "bool"), attr(2.0), api_type="tensor", tensor_input=X),
        case("torch.mm", X, X, expected_error_msg="cannot be multiplied"),
        case("torch.nn.BatchNorm1d", X, api_type="method", method_inputs=[attr(4)], backward=True),
        LINEAR | {"backward": True},
    ],
    ids=lambda written: written["name"],
)
def test_forms_of_a_call(written):
    seen = examine(written)
    assert not seen.codes()
    assert not seen.skipped


def linear(x, weight, bias):
    return x @ weight.t() + bias


def linear_without_bias(x, weight):
    return x @ weight.t()


class Linear(torch.nn.Linear):
    def forward(self, x):
        return linear(x, self.weight, self.bias)


def test_a_modules_weights_reach_the_kernel():
    assert not examine(LINEAR, linear).codes()
    assert not examine(LINEAR, Linear).codes()
    assert examine(LINEAR, linear_without_bias).codes() == {"wrong-values"}


def test_a_case_that_the_reference_refuses_is_skipped():
    seen = examine(case("torch.mm", X, X))
    assert seen.skipped
    assert "cannot be multiplied" in seen.the("unsupported").message


def test_another_error_than_the_expected_one_fails():
    assert examine(case("torch.mm", X, X, expected_error_msg="other")).codes() == {"crash"}


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("nowhere.py:f", "no such file"),
        ("no_such_module:f", "cannot be loaded"),
        (f"{__name__}:absent", "has no function absent"),
        ("aten::absent", "no such operator"),
        ("double", "write package.module:function"),
        (linear, r"the arguments \(_\) do not fit"),
    ],
)
def test_a_kernel_that_cannot_be_used_is_named(kernel, message):
    with pytest.raises(InputError, match=message):
        examine(case("torch.abs", X), kernel)


@pytest.mark.parametrize(
    "written",
    [
        case("torch.abs", tensor([2**20, 2**20])),
        case("torch.add", tensor([2**20, 1]), tensor([2**20])),
        case("torch.zeros", attr([2**20, 2**20])),
    ],
    ids=["input", "broadcast", "factory"],
)
def test_a_case_over_the_budget_is_skipped_with_its_size(written):
    seen = examine(written)
    assert seen.skipped
    assert "hold 4.0 TiB" in seen.the("over-budget").message
