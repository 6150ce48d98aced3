"""Executors as references, comparers as standards, and ATK's flags."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from kernels import for_executors as kernels
from kernels.for_executors import GRAD_AND_Y, HALVES, IN_PLACE, PLUGINS, SPEC, X
from support import ROOT, attr, case, examine, tensor, write_cases

from trueport.atk.window import window
from trueport.cases.selection import select_cases
from trueport.check import check
from trueport.errors import InputError


def seen(executor, kernel, *inputs, **keys):
    written = case("label", *(inputs or [X]), api_type=executor) | keys
    return examine(written, kernel, plugin=(PLUGINS,))


@pytest.mark.parametrize(
    ("executor", "kernel", "inputs", "keys", "codes"),
    [
        ("seeding_relu", kernels.relu, [X], {}, ""),
        ("seeding_relu", kernels.relu_that_drops_nan, [X], {}, "special-values"),
        ("seeding_relu", kernels.relu_without_strides, [X], {}, "layout-dependent"),
        (
            "seeding_relu",
            kernels.relu_with_a_leaky_gradient,
            [X],
            {"backward": True},
            "wrong-gradient",
        ),
        ("numpy_relu", kernels.relu, [X], {}, ""),
        ("wide_matmul", kernels.half_matmul, HALVES, {"backward": True}, ""),
        ("wide_matmul", kernels.matmul_into, HALVES, {}, ""),
        ("wide_matmul", kernels.short_matmul, HALVES, {}, "wrong-values"),
        ("widened_on_the_cpu", kernels.half_matmul, HALVES, {"backward": True}, ""),
        ("widened_on_the_cpu", kernels.short_matmul, HALVES, {}, "wrong-values"),
        ("doubles_in_place", kernels.double_, [X], {"backward": True}, ""),
        ("doubles_in_place", kernels.double_silently, [X], IN_PLACE, ""),
        ("doubles_in_place", kernels.double, [X], {}, "unwritten-output"),
        ("doubles_in_place", kernels.double, [X], {"aclnn_name": "aclnnDouble"}, ""),
        ("doubles_a_copy", kernels.double_, [X], IN_PLACE, ""),
        ("doubles_a_copy", kernels.double_silently, [X], {"outputs": "x"}, ""),
        ("doubles_a_copy", kernels.double, [X], IN_PLACE, "unwritten-output"),
        ("doubles_a_copy", kernels.double_, [X], {}, "undeclared-write undeclared-alias"),
        ("doubles_silently", kernels.double_, [X], {}, ""),
        ("uses_scratch", kernels.doubled_sum, [X], {}, ""),
        ("positive_log", kernels.log, [X], {"backward": True}, ""),
        ("positive_log", kernels.log_that_saturates, [X], {}, "special-values"),
        ("triangular", kernels.lower_matmul, [tensor([9, 9]), tensor([9, 4])], {}, ""),
        ("softmax_backward", kernels.softmax_backward, GRAD_AND_Y, {"backward": True}, ""),
        (
            "softmax_backward",
            kernels.softmax_backward_without_the_sum,
            GRAD_AND_Y,
            {},
            "wrong-values",
        ),
        ("keeps_a_copy", kernels.relu, [X], {"backward": True}, ""),
        ("keeps_a_copy", kernels.relu_that_drops_nan, [X], {}, "special-values"),
        ("from_a_spec", kernels.looped_matmul, [tensor([1], name="marker"), SPEC], {}, ""),
        (
            "from_a_spec",
            kernels.short_matmul,
            [tensor([1], name="marker"), SPEC],
            {},
            "wrong-values",
        ),
        ("random_weights", kernels.weighted, [X], {}, ""),
        ("random_weights", kernels.roughly_weighted, [X], {}, "wrong-values"),
        (
            "named_function",
            kernels.cumsum,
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

    assert not codes("positive_log", kernels.log, kernels.log)
    assert not codes("positive_log", None, kernels.log)
    assert codes("doubles_a_copy", None, kernels.relu) == {"wrong-values"}


def test_what_is_said_about_an_executor():
    assert seen("numpy_relu", kernels.relu).the("reference-chosen").message == (
        "the reference is the executor numpy_relu of atk_plugins.py; "
        "Ascend's C interface is not driven"
    )
    refused = seen("numpy_relu", kernels.relu, tensor([2], name="y"))
    assert refused.skipped
    assert "KeyError: 'x'" in refused.the("unsupported").message
    with pytest.raises(InputError, match="no plugin registers the executor 'other'; there are"):
        seen("other", kernels.relu)
    with pytest.raises(InputError, match="C interface, which is not driven"):
        seen("on_the_c_side", kernels.relu)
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


def test_a_comparer_is_a_standard():
    def judged(standard):
        return examine(
            case("torch.relu", X, standard={"acc": standard}), kernels.shifted, plugin=(PLUGINS,)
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
