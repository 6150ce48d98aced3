import importlib.util
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import KERNELS, ROOT, case, tensor, trueport_here, write_cases

from trueport.check import check, sweep
from trueport.check.known_faults import KNOWN_FAULTS
from trueport.check.sources.sweep import guesses
from trueport.errors import InputError
from trueport.tensors.host import generator

LIBRARY = [str(KERNELS / "library.py")]
STOCK_FAULTS = ROOT / "examples/stock_faults.py"


def errors(report):
    return {(each.subject, each.code) for each in report.findings if each.severity == "error"}


def statuses(report):
    return {each.subject: each.status for each in report.results}


def shown_with_torch_alone(*operators):
    lines = subprocess.check_output([sys.executable, STOCK_FAULTS, *operators], text=True)
    return set(re.findall(r"^(\S+) ([\w-]+):", lines, re.MULTILINE))


@pytest.fixture(scope="module")
def library():
    return sweep(load=LIBRARY)


def test_each_fault_of_a_library_is_found_from_its_schema(library):
    assert {(name.partition("::")[2], code) for name, code in errors(library)} == {
        ("unbumped_", "missing-version-bump"),
        ("writes_when_asked", "undeclared-write"),
        ("hands_back", "undeclared-alias"),
        ("hidden_view", "untracked-view"),
        ("assumes_dense", "layout-dependent"),
        ("rounds_up", "out-of-bounds-write"),
        ("rounds_down", "unwritten-output"),
        ("rounds_down_into", "unwritten-output"),
        ("twice.out", "wrong-values"),
        ("reuses_its_result", "stateful"),
    }
    warned = {(each.subject, each.code) for each in library.findings if each.severity == "warning"}
    assert ("sweepable::dies", "crash") in warned


def test_a_wrong_guess_is_not_blamed_on_the_operator(library):
    sound = {name: each for name, each in statuses(library).items() if name.startswith("sound")}
    assert list(sound.values()) == ["passed"] * 6


GUESSED = """
import torch
from torch.library import custom_op

@custom_op("guessed::scatter", mutates_args=())
def scatter(x: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
    if out is not None:
        assert out.shape == (11, x.shape[-1])
        out.zero_()
    return x.new_zeros(11, x.shape[-1])

@custom_op("guessed::swap_pairs", mutates_args=())
def swap_pairs(x: torch.Tensor) -> torch.Tensor:
    result, end = x.new_empty(x.shape), x.shape[-1] // 2 * 2
    result[..., 0:end:2], result[..., 1:end:2] = x[..., 1:end:2], x[..., 0:end:2]
    return result

@custom_op("guessed::ragged", mutates_args=())
def ragged(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, offsets: torch.Tensor
) -> torch.Tensor:
    assert x.dim() == 2 and weight.shape == bias.shape == x.shape[1:], "wrong shapes"
    assert offsets.dtype == torch.int32 and offsets[-1] == len(x), "offsets must be int32"
    return x * weight + bias
"""


def test_guesses_follow_names_errors_and_results(tmp_path):
    (tmp_path / "guessed.py").write_text(GUESSED)
    report = sweep(load=[str(tmp_path / "guessed.py")], jobs=1)
    assert errors(report) == {("guessed::scatter", "undeclared-write")}
    assert statuses(report)["guessed::ragged"] == "passed"
    (doubt,) = [each for each in report.findings if each.subject == "guessed::swap_pairs"]
    assert (doubt.severity, doubt.code) == ("warning", "unwritten-output")


def test_an_operator_with_no_valid_call_is_listed_and_no_pass(library):
    (finding,) = [each for each in library.findings if each.code == "no-valid-call"]
    for name in "sweepable::dies", "sweepable::needs_a_password":
        assert name in finding.message
        assert statuses(library)[name] == "skipped"


def test_a_finding_can_be_repeated(library, tmp_path):
    (finding,) = [each for each in library.findings if each.code == "layout-dependent"]
    words = shlex.split(finding.repeat)
    assert words[0] == "trueport"
    assert trueport_here(*words[1:], "--json", tmp_path / "again.json").exit_code == 1
    again, note = json.loads((tmp_path / "again.json").read_text())["findings"]
    assert note["code"] == "own-reference"
    assert (again["message"], again["actual"]) == (finding.message, finding.actual)


@pytest.mark.parametrize(
    ("operator", "complaint"),
    [
        pytest.param("hidden_view", "x was written unnoticed", marks=pytest.mark.heavy),
        ("rounds_down", "result[(8,)] was never written"),
        pytest.param("rounds_down_into", "out[(8,)] was never written", marks=pytest.mark.heavy),
        pytest.param("rounds_up", "memory outside x has changed", marks=pytest.mark.heavy),
        pytest.param("writes_when_asked", "x was written", marks=pytest.mark.heavy),
        pytest.param("reuses_its_result", "a later call has changed", marks=pytest.mark.heavy),
    ],
)
def test_an_error_is_saved_as_a_case_and_a_script(tmp_path, operator, complaint):
    finding = sweep([operator], load=LIBRARY, shrink=tmp_path).findings[0]
    alone = subprocess.run([sys.executable, finding.saved[1]], capture_output=True, text=True)
    assert f"AssertionError: {complaint}" in alone.stderr
    assert f', "{complaint}' in Path(finding.saved[1]).read_text()
    assert errors(check(finding.saved[0], load=LIBRARY)) == {(finding.subject, finding.code)}


def test_an_operator_is_no_excuse_for_itself(tmp_path):
    cases = write_cases(tmp_path / "c.json", case("torch.ops.sweepable.rounds_down", tensor([9])))
    (finding,) = check(cases, load=LIBRARY, kernel="sweepable::rounds_down").findings
    assert (finding.code, finding.index, finding.expected) == ("unwritten-output", (8,), "a value")


@pytest.mark.heavy
def test_a_librarys_tests_give_calls_though_others_fail_or_crash(tmp_path):
    (file := tmp_path / "test_library.py").write_text(
        "import os, torch\n"
        "def test_fails(): assert False\n"
        "def test_crashes(): os.abort()\n"
        "def test_calls(): torch.ops.sweepable.needs_a_password(torch.randn(3), 'sesame')\n"
        "def test_crashes_too(): os.abort()\n"
    )
    report = sweep(["needs_*"], load=LIBRARY, tests=[tmp_path])
    assert errors(report) == {("sweepable::needs_a_password", "undeclared-alias")}

    file.write_text("import what_is_missing")
    report = sweep(["needs_*"], load=LIBRARY, tests=[file])
    assert any("no test there" in each.message for each in report.findings)


def test_a_guess_takes_the_words_that_a_fake_kernel_quotes(tmp_path):
    (library := tmp_path / "worded.py").write_text(
        "import torch\n"
        "@torch.library.custom_op('worded::scale', mutates_args=())\n"
        "def scale(x: torch.Tensor, kind: str) -> torch.Tensor: return x * {'nf4': 2}[kind]\n"
        "@scale.register_fake\n"
        "def _(x, kind): torch._check(kind == 'nf4', lambda: \"kind must be 'nf4'\"); return -x\n"
    )
    assert sweep(load=[str(library)]).summary["passed"] == 1


def test_example_calls_reach_what_guesses_do_not(tmp_path):
    script = tmp_path / "calls.py"
    script.write_text(
        "import torch\ntorch.ops.sweepable.needs_a_password(torch.randn(3), 'sesame')"
    )
    report = sweep(["needs_*"], load=LIBRARY, examples=[script])
    assert errors(report) == {("sweepable::needs_a_password", "undeclared-alias")}

    script.write_text("1 / 0")
    with pytest.raises(InputError, match=r"calls\.py: the script raised ZeroDivisionError"):
        sweep(["needs_*"], load=LIBRARY, examples=[script])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"operators": ["gleu"]}, "--op gleu: no such operator"),
        ({"examples": ["nowhere.py"]}, "no such file"),
        ({"dtypes": ["fp7"]}, "--dtype"),
        ({"calls": 0}, "--calls"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        sweep(**options)


def test_aten_is_swept_from_pytorchs_tables():
    faulty = "gelu.out", "huber_loss.out", "_fused_sgd_", "batch_norm_update_stats"
    sound = "gelu.default", "gelu_", "gelu_backward", "_foreach_abs_", "t.default", "_linalg_det"
    report = sweep([*faulty[:2], *(f"{name}.default" for name in faulty[2:]), *sound])
    assert errors(report) == shown_with_torch_alone(*faulty)
    assert report.summary == {"passed": 8, "failed": 4, "skipped": 0}


def test_a_device_is_swept_against_the_host():
    toy = {"backend": "toy", "load": [str(KERNELS / "toy_device.py")]}
    report = sweep(["cos.default", "sin.default", "zero_", "ones.default"], **toy)
    assert statuses(report) == {
        "aten::cos": "passed",
        "aten::ones": "passed",
        "aten::sin": "skipped",
        "aten::zero_": "failed",
    }
    assert "toy does not implement 1 operator: aten::sin" in [f.message for f in report.findings]


@pytest.mark.heavy
@pytest.mark.slice
def test_a_slice_of_aten_has_the_errors_that_show_without_trueport():
    report = sweep(["ad*", "m[au]*", "*t_"])  # pools, products, reductions and writes in place
    assert report.summary["passed"] > 100
    swept = (name.removeprefix("aten::") for name in statuses(report))
    assert errors(report) == shown_with_torch_alone(*swept) != set()


@pytest.mark.heavy
def test_every_error_in_stock_torch_shows_without_trueport():
    report, shown = sweep(), shown_with_torch_alone()
    assert report.summary["passed"] + report.summary["failed"] > 1800
    assert errors(report) <= shown
    unshown = {
        name
        for each in KNOWN_FAULTS
        for name in each.operators.split()
        if not any((f"aten::{name}", code) in shown for code in each.codes)
    }
    assert unshown == {"cudnn_batch_norm", "miopen_batch_norm"}
    assert {name for name, _ in shown - errors(report)} <= {
        "aten::_fused_adam_.tensor_lr",  # the tables call these two on accelerators only
        "aten::_fused_adamw_.tensor_lr",
        "aten::log_sigmoid_forward.output",  # whose buffer is a workspace, and is not compared
    }


@pytest.mark.heavy
@pytest.mark.skipif(not importlib.util.find_spec("fbgemm_gpu"), reason="needs fbgemm-gpu-cpu")
def test_the_faults_of_fbgemm_are_found():
    report = sweep(["bounds_check_indices", "dense_to_jagged"], load=["fbgemm_gpu"])
    assert ("fbgemm::bounds_check_indices", "missing-version-bump") in errors(report)
    assert ("fbgemm::dense_to_jagged", "undeclared-alias") in errors(report)


def test_every_form_that_is_guessed_can_be_drawn():
    setting = guesses.Setting(torch.float32, torch.int64, 1, 4, 64)
    argument = torch.ops.aten.relu.default._schema.arguments[0]
    drawn = [guesses.realised(each, setting, generator(0)) for each in guesses.choices(argument)]
    assert {(1,), (1, 4), (4, 4)} <= {each.shape for each in drawn if each.dtype == torch.int64}
