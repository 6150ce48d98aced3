"""Executors as references, comparers as standards, and ATK's flags."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import attr, case, examine, tensor, write_cases

from trueport.atk.window import window
from trueport.cases.selection import select_cases
from trueport.check import check
from trueport.errors import InputError

ROOT = Path(__file__).parents[2]
PLUGINS = str(Path(__file__).parent / "kernels/atk_plugins.py")
X = tensor([7, 13], name="x")
HALVES = tensor([9, 70], "fp16"), tensor([70, 11], "fp16")
SPEC = {"name": "case_spec", "type": "attr", "dtype": "non_param", "range_values": "600"}


def seen(executor, kernel, *inputs, **keys):
    written = case("label", *(inputs or [X]), api_type=executor) | keys
    return examine(written, kernel, plugin=(PLUGINS,))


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


GRAD_AND_Y = tensor([7, 13], name="grad"), tensor([7, 13], name="y")
IN_PLACE = {"aclnn_name": "aclnnInplaceDouble"}


@pytest.mark.parametrize(
    ("executor", "kernel", "inputs", "keys", "codes"),
    [
        ("seeding_relu", relu, [X], {}, ""),
        ("seeding_relu", relu_that_drops_nan, [X], {}, "special-values"),
        ("seeding_relu", relu_without_strides, [X], {}, "layout-dependent"),
        ("seeding_relu", relu_with_a_leaky_gradient, [X], {"backward": True}, "wrong-gradient"),
        ("numpy_relu", relu, [X], {}, ""),
        ("wide_matmul", half_matmul, HALVES, {"backward": True}, ""),
        ("wide_matmul", matmul_into, HALVES, {}, ""),
        ("wide_matmul", short_matmul, HALVES, {}, "wrong-values"),
        ("widened_on_the_cpu", half_matmul, HALVES, {"backward": True}, ""),
        ("widened_on_the_cpu", short_matmul, HALVES, {}, "wrong-values"),
        ("doubles_in_place", double_, [X], {"backward": True}, ""),
        ("doubles_in_place", double_silently, [X], IN_PLACE, ""),
        ("doubles_in_place", double, [X], {}, "unwritten-output"),
        ("doubles_in_place", double, [X], {"aclnn_name": "aclnnDouble"}, ""),
        ("doubles_a_copy", double_, [X], IN_PLACE, ""),
        ("doubles_a_copy", double_silently, [X], {"outputs": "x"}, ""),
        ("doubles_a_copy", double, [X], IN_PLACE, "unwritten-output"),
        ("doubles_a_copy", double_, [X], {}, "undeclared-write undeclared-alias"),
        ("doubles_silently", double_, [X], {}, ""),
        ("uses_scratch", doubled_sum, [X], {}, ""),
        ("positive_log", log, [X], {"backward": True}, ""),
        ("positive_log", log_that_saturates, [X], {}, "special-values"),
        ("triangular", lower_matmul, [tensor([9, 9]), tensor([9, 4])], {}, ""),
        ("softmax_backward", softmax_backward, GRAD_AND_Y, {"backward": True}, ""),
        ("softmax_backward", softmax_backward_without_the_sum, GRAD_AND_Y, {}, "wrong-values"),
        ("keeps_a_copy", relu, [X], {"backward": True}, ""),
        ("keeps_a_copy", relu_that_drops_nan, [X], {}, "special-values"),
        ("from_a_spec", looped_matmul, [tensor([1], name="marker"), SPEC], {}, ""),
        ("from_a_spec", short_matmul, [tensor([1], name="marker"), SPEC], {}, "wrong-values"),
        ("random_weights", weighted, [X], {}, ""),
        ("random_weights", roughly_weighted, [X], {}, "wrong-values"),
        (
            "named_function",
            cumsum,
            [tensor([7, 13]), attr(7, "dim"), SPEC],
            {"name": "torch.cumsum"},
            "",
        ),
    ],
)
def test_an_executor_as_the_reference(executor, kernel, inputs, keys, codes):
    found = seen(executor, kernel, *inputs, **keys)
    assert (found.codes(), found.skipped) == (set(codes.split()), False)
    if not codes:
        alone = seen(executor, None, *inputs, **keys)
        assert (alone.codes(), alone.skipped) == (set(), False)
    assert "atk" not in sys.modules


def test_a_registered_kernel_says_what_is_written():
    two = attr(2, "other")
    found = seen("doubles_a_copy", "aten::mul_.Scalar", X, two)
    assert (found.subject, found.codes()) == ("aten::mul_.Scalar", set())
    assert not seen("doubles_in_place", "aten::mul.Scalar", X, two).codes()


def test_with_another_reference_the_executor_prepares_the_inputs_and_may_be_the_kernel():
    def codes(executor, kernel, reference):
        return examine(case("", X, api_type=executor), kernel, reference, plugin=(PLUGINS,)).codes()

    assert not codes("positive_log", log, log)
    assert not codes("positive_log", None, log)
    assert codes("doubles_a_copy", None, relu) == {"wrong-values"}


def test_what_is_said_about_an_executor():
    assert seen("numpy_relu", relu).the("reference-chosen").message == (
        "the reference is the executor numpy_relu of atk_plugins.py; "
        "Ascend's C interface is not driven"
    )
    refused = seen("numpy_relu", relu, tensor([2], name="y"))
    assert refused.skipped
    assert "KeyError: 'x'" in refused.the("unsupported").message
    with pytest.raises(InputError, match="no plugin registers the executor 'other'; there are"):
        seen("other", relu)
    with pytest.raises(InputError, match="C interface, which is not driven"):
        seen("on_the_c_side", relu)
    refused = seen("named_function", None, tensor([2]), attr(0, "dim"), name="torch.load")
    assert "InputError: name: torch.load" in refused.the("unsupported").message


def test_an_executors_branch_for_a_device_is_the_kernel(tmp_path):
    cases = write_cases(
        tmp_path / "cases.json",
        *(case("", tensor(s, name="x"), api_type="branches") for s in ([7, 13], [1, 13], [13])),
        case("", X, api_type="prepares_by_device"),
        case("", X, api_type="positive_log"),
    )
    toy = {"backend": "toy", "load": [str(Path(PLUGINS).with_name("toy_device.py"))]}
    report = check(cases, plugins=[PLUGINS], **toy)
    statuses = " ".join(each.status for each in report.results)
    assert statuses == "passed failed skipped passed passed"
    wrong, skipped = (each for each in report.findings if each.severity != "note")
    assert wrong.code == "wrong-values"
    assert skipped.message.endswith("has no branch for the device 'toy'")


def shifted(x):
    return x.relu() + 0.5


def test_a_comparer_is_a_standard():
    def judged(standard):
        return examine(
            case("torch.relu", X, standard={"acc": standard}), shifted, plugin=(PLUGINS,)
        )

    assert judged({"within": {"limit": 0.6}}).codes() == {"loose-standard"}
    message = judged({"within": {"limit": 0.4}}).the("wrong-values").message
    assert message.endswith("are wrong by within: output_0.pt: 0.5 over")
    harsh = case("torch.relu", X, standard={"acc": {"within": {"limit": -1}}})
    assert examine(harsh, plugin=(PLUGINS,)).codes() == {"wrong-values"}
    with pytest.raises(InputError, match=r"the comparer within of .* raised TypeError.*line"):
        judged("within")


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ((2, 4, None, None), [12, 13]),
        ((None, None, "[10, [13, 15]]", None), [10, 13, 14]),
        ((1, None, None, "[[12, 15]]"), [11, 15]),
        ((None, 3, "11,12,15", "[12]"), [11]),
    ],
)
def test_atks_ways_of_choosing_cases(tmp_path, options, ids):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps([case("torch.relu", X) | {"id": n} for n in range(10, 16)]))
    assert [each.id for _, each in select_cases([path], window=window(*options))] == ids


@pytest.mark.parametrize("text", ["[1.5]", '["a"]', "[[3, 3]]", "[[1, 2, 3]]", "{", "[[[1]]]"])
def test_a_bad_list_of_ids(text):
    with pytest.raises(InputError, match=r"--white_list: .* is not a list such as"):
        window(None, None, text, None)


@pytest.mark.heavy
def test_the_example_from_its_design_with_atks_flags(tmp_path):
    def trueport(*words):
        command = [sys.executable, "-m", "trueport", *map(str, words)]
        return subprocess.run(command, cwd=ROOT / "examples/atk", capture_output=True, text=True)

    cases, report = tmp_path / "cases.json", tmp_path / "report.json"
    trueport("cases", "-f", "gather_rows.yaml", "-p", "plugins.py", "-o", cases).check_returncode()
    run = trueport(
        *("check", "-c", cases, "-p", ".", "-s", 1, "-e", 6, "-wl", "[[0,5]]", "-bl", "[2]"),
        *("-to", 30, "--save_data", "input:bin", "--output_path", tmp_path / "saved"),
        *("--kernel", "kernels.py:faulty", "--standard", "within_a_percent", "--json", report),
    )
    assert run.returncode == 1
    written = json.loads(report.read_text())
    assert [each["id"] for each in written["results"]] == [1, 3, 4]
    assert len(list((tmp_path / "saved").glob("case3-*.input_*.bin"))) == 3
    finding = written["findings"][0]
    assert finding["message"].endswith("wrong by within_a_percent: over 1% apart")
    assert "save" not in finding["repeat"]
    assert finding["message"] in " ".join(
        trueport(*shlex.split(finding["repeat"])[1:]).stdout.split()
    )
