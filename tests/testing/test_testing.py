import subprocess
import sys
from collections import namedtuple

import pytest
import torch
from kernels import faulty
from support import case, tensor, write_cases

from trueport.testing import assert_kernel


def test_a_sound_kernel_passes_and_leaves_everything_as_it_was():
    x = torch.randn(7, 26)[:, ::2].requires_grad_()
    before, state = x.detach().clone(), torch.get_rng_state()
    assert_kernel(lambda x, dim: x.sum(dim) / x.shape[dim], torch.mean, x, dim=1)
    assert_kernel(lambda x, y: x.copy_(x * y), torch.Tensor.mul_, x.detach(), x.detach() + 1)
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("kernel", "reference", "code"),
    [
        (lambda x: faulty.raw(x).view(x.shape).sin(), torch.sin, "layout-dependent"),
        (lambda x: x.detach().sin_().clone(), torch.sin, "undeclared-write"),
        (faulty.cuts_the_graph, torch.sin, "wrong-gradient"),
        (faulty.lacks_a_dtype, torch.sin, "unsupported"),
    ],
)
def test_a_fault_fails_the_test(kernel, reference, code):
    with pytest.raises(AssertionError, match=code):
        assert_kernel(kernel, reference, torch.randn(7, 13, requires_grad=True))


def test_a_maximum_cannot_be_right_by_luck():
    with pytest.raises(AssertionError, match="every element of x negative"):
        assert_kernel(lambda x: x.amax(1).clamp(min=0), lambda x: x.amax(1), torch.randn(2, 133))


def test_tensors_in_a_dict_are_arguments_too():
    with pytest.raises(AssertionError, match="undeclared-write"):
        assert_kernel(lambda d: d["x"].neg_() * 1, lambda d: -d["x"], {"x": torch.randn(9)})


def test_so_are_those_in_a_named_tuple():
    pair = namedtuple("Pair", "a b")(torch.ones(9), torch.ones(9))
    with pytest.raises(AssertionError, match="undeclared-write"):
        assert_kernel(lambda p: p.a + p.b.neg_().neg(), lambda p: p.a + p.b, pair)
    assert pair.b.sum() == 9


def test_a_kernel_whose_import_failed_is_no_pass():
    with pytest.raises(AssertionError, match="'NoneType' object is not callable"):
        assert_kernel(None, torch.abs, torch.randn(9))


def test_a_write_between_overlapping_windows_is_seen():
    def kernel(x):
        if x.stride() == (2, 2):
            x.data.as_strided((1,), (1,), x.storage_offset() + 1).fill_(7)
        return x.abs()

    with pytest.raises(AssertionError, match="4 bytes in the gaps of x"):
        assert_kernel(kernel, torch.abs, torch.arange(10.0)[::2].unfold(0, 3, 1))


@pytest.mark.parametrize("kernel", [lambda x: x, lambda x, out: out.copy_(x)])
def test_a_reference_that_raises_is_named(kernel):
    with pytest.raises(ValueError, match="does not take the arguments: ZeroDivisionError"):
        assert_kernel(kernel, lambda x: 1 / 0, torch.randn(9))


def test_an_argument_named_out_may_be_only_read():
    def backward(upstream, out):
        return upstream * out

    assert_kernel(backward, backward, torch.randn(9), torch.randn(9))


def test_a_warning_is_a_warning():
    with pytest.warns(UserWarning, match="special-values"):
        assert_kernel(lambda x: x.where(x > 0, 0), torch.relu, torch.randn(7, 13))


def test_a_reference_whose_backward_pass_raises_is_no_silent_pass():
    with pytest.warns(UserWarning, match="backward pass raised.*modified by an inplace operation"):
        assert_kernel(
            lambda x: x.exp() + 1, lambda x: x.exp().add_(1), torch.randn(9, requires_grad=True)
        )


def test_an_error_that_the_work_can_do_without_is_logged(tmp_path, monkeypatch):
    def refuses_nan(x):
        assert not x.isnan().any(), "not a number"
        return x.relu()

    monkeypatch.setenv("TRUEPORT_LOG", str(log := tmp_path / "log"))
    assert_kernel(torch.relu, refuses_nan, torch.randn(9))
    assert "Went on without inputs that the reference refuses" in log.read_text()
    assert "AssertionError: not a number" in log.read_text()


def test_a_custom_operator_is_held_to_its_schema():
    @torch.library.custom_op("asserted::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x.mul_(2).clone()

    with pytest.raises(AssertionError, match="its schema does not declare"):
        assert_kernel(double, lambda x: x.mul_(2).clone(), torch.randn(5))


def test_pytest_collects_case_files(tmp_path):
    shapes = [8], [9], [16], [17]
    write_cases(
        tmp_path / "relu.cases.json", *(case("torch.relu", tensor(each)) for each in shapes)
    )
    (tmp_path / "broken.cases.json").write_text("[{")
    (tmp_path / "pytest.ini").write_text("[pytest]\ntrueport_kernel = ops.py:relu")
    (tmp_path / "ops.py").write_text(
        "def relu(x):\n"
        "    if len(x) == 16: raise NotImplementedError\n"
        "    return x.relu() + (len(x) % 8)"
    )
    options = "-q", "--continue-on-collection-errors", "-k", "not case_3"
    output = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "1 failed, 1 passed, 1 skipped, 1 deselected, 1 error" in output
    assert "error wrong-values" in output
    assert "Traceback" not in output
