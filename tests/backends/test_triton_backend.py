"""`--backend triton`, from a kernel's fault to its finding."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from trueport import check
from trueport.backends.base import open_backend
from trueport.backends.library import load_library
from trueport.errors import InputError
from trueport.testing import assert_kernel, explore

pytest.importorskip("triton")

FILE = Path(__file__).with_name("triton_kernels.py")
kernels = load_library("", str(FILE))


def test_a_sound_kernel_for_cuda_passes_with_no_backend_named():
    assert_kernel(kernels.sound, kernels.reference, torch.randn(5, 7))


@pytest.mark.parametrize(
    ("kernel", "reference", "words"),
    [
        (kernels.overreads, kernels.reference, r"out-of-bounds-read[\s\S]*triton_kernels.py:11"),
        (kernels.races, torch.sum, r"race[\s\S]*triton_kernels.py:21"),
        (kernels.sums_masked_lanes, torch.sum, "masked lanes .* at triton_kernels.py:20"),
        (kernels.has_fixed_grid, kernels.reference, "configuration block=16.*right .* block=32"),
        (kernels.has_odd_block, kernels.reference, r"does-not-compile[\s\S]*power of 2"),
        (kernels.has_too_many_threads, kernels.reference, r"does-not-compile[\s\S]*sm_90"),
        (kernels.has_assembly, kernels.reference, "skipped: .* cannot be emulated"),
    ],
)
def test_each_fault_is_one_finding(kernel, reference, words):
    with pytest.raises(AssertionError, match=words) as caught:
        assert_kernel(kernel, reference, torch.randn(40), backend="triton")
    assert "\n\n" not in str(caught.value)


def test_the_backward_pass_is_watched_and_its_script_fails(tmp_path):
    x, kernel = torch.randn(40, requires_grad=True), kernels.OverreadsBackward.apply
    report = explore(
        kernel, kernels.reference, (x,), budget=0, keep=tmp_path, raise_exception=False
    )
    (finding,) = (each for each in report.findings if each.severity == "error")
    assert finding.code == "out-of-bounds-read"
    assert "in the backward pass" in finding.message
    ran = subprocess.run([sys.executable, finding.saved[0]], capture_output=True, text=True)
    assert "AssertionError: _double" in ran.stderr


def test_a_search_finds_the_size_at_which_a_load_strays():
    specs = (f"{FILE}:{name}" for name in ("overreads", "reference", "example"))
    report = check.explore(*specs, backend="triton", budget=8, keep=None)
    assert report.findings[0].code == "out-of-bounds-read"
    assert "not a multiple of 16" in report.findings[0].message


def test_a_keyword_that_the_kernel_takes_stays_its_own():
    assert_kernel(
        lambda x, backend: x + 1, lambda x, backend: x + 1, torch.ones(2), backend="triton"
    )


def test_without_the_emulator_the_error_names_it(tmp_path):
    (file := tmp_path / "ops.py").write_text("import torch\nONE = torch.ones(1).cuda()")
    with pytest.raises(InputError, match="use --backend triton"):
        check.explore(f"{file}:f", None, f"{file}:f")


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(InputError, match="unknown target 'sm_1'"):
        open_backend("triton:sm_1")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(InputError, match=r"extra \[triton\]"):
        open_backend("triton")
