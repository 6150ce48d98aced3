"""What a first run on a GPU would meet, on the toy device."""

import os
import subprocess
import sys

import pytest
from support import KERNELS, attr, case, tensor, write_cases

from trueport.check import check

HABITS = KERNELS / "cuda_habits.py"
TOY = {"backend": "toy", "load": [str(HABITS)], "jobs": 1}


@pytest.fixture
def relu(tmp_path):
    return write_cases(tmp_path / "cases.json", *[case("torch.relu", tensor([4, 8]))] * 2)


def test_a_lost_device_costs_one_case_and_names_the_layout(relu):
    report = check(relu, kernel=f"{HABITS}:vectorized_relu", **TOY)
    (finding,) = report.findings
    assert (finding.code, finding.count) == ("crash", 2)
    assert "offset by one element" in finding.message
    assert "alignment" in finding.fix


def test_a_kernel_may_state_its_alignment(relu):
    assert not check(relu, kernel=f"{HABITS}:vectorized_relu", alignment=16, **TOY).findings


def test_a_reference_may_need_the_device_and_time_is_the_devices(relu):
    reference = f"{HABITS}:relu_for_the_device"
    report = check(relu, kernel="torch:relu", reference=reference, time=True, **TOY)
    assert [each.seconds for each in report.results] == [(0.003, 0.003)] * 2


def test_a_first_call_may_be_slow(relu):
    assert check(relu, kernel=f"{HABITS}:slow_at_first", timeout=3, **TOY).summary["passed"] == 2


def test_a_call_that_is_ended_lets_go_of_its_lock(relu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = check(relu, kernel=f"{HABITS}:hangs_in_a_build", timeout=1, jobs=1)
    assert [(each.code, each.count) for each in report.findings] == [("timeout", 2)]


def test_a_norms_statistics_may_be_fp32(tmp_path):
    inputs = tensor([4, 64], "bf16"), attr([64]), *[tensor([64], "bf16")] * 2, attr(1e-5)
    cases = write_cases(tmp_path / "cases.json", case("torch.native_layer_norm", *inputs))
    assert check(cases, probes=["values"], **TOY).summary["passed"] == 1


IN_THE_USERS_PROCESS = """
import torch, cuda_habits
from trueport.check import watching
from trueport.testing import assert_kernel

x = torch.randn(1, 2, 5, 8).to("toy")

def head(x, length):
    assert length.is_cpu
    return x[..., : int(length)].clone()

assert_kernel(head, head, x, torch.tensor(3))

with watching(shrink=None) as watcher:
    torch.ops.aten._scaled_dot_product_efficient_attention(x, x, x, None, True)
assert [(each.severity, each.code) for each in watcher.report.findings] == [
    ("warning", "own-reference")
], watcher.report.findings

def allocates(x):
    assert torch.empty(1).device == x.device
    return x.relu()

torch.backends.cuda.matmul.fp32_precision = "tf32"
torch.set_default_device("toy")
assert_kernel(allocates, torch.relu, x)
assert torch.backends.cuda.matmul.fp32_precision == "tf32"
"""


def test_host_arguments_padding_and_the_callers_settings():
    environment = os.environ | {"PYTHONPATH": str(KERNELS)}
    command = [sys.executable, "-c", IN_THE_USERS_PROCESS]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-2000:]
