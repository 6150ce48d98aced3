import subprocess
import sys

import pytest
import torch
from support import case, tensor, trueport, trueport_here, write_cases

from trueport.errors import InputError
from trueport.testing import assert_kernel
from trueport.testing.marker import stated

KERNEL = "def relu(data):\n    return data.relu_().clone()\n"


def squares(data):
    return data.square_()


def test_nothing_is_stated_without_a_marker():
    assert stated() == {}
    with pytest.raises(AssertionError, match="undeclared-write"):
        assert_kernel(squares, torch.square, torch.randn(9))


@pytest.mark.trueport(precision="bf16", overwrites="data")
class TestMarked:
    def test_the_marker_reaches_assert_kernel(self):
        assert_kernel(squares, torch.square, torch.randn(9))

    @pytest.mark.trueport(precision="tf32")
    def test_the_closest_decides(self):
        assert stated() == {"precision": "tf32", "overwrites": ("data",)}


@pytest.mark.parametrize(
    "words",
    [
        pytest.param("and not tolerance", marks=pytest.mark.trueport(tolerance=1)),
        pytest.param("and not 'bf16'", marks=pytest.mark.trueport("bf16")),
        pytest.param("unknown name 'half'", marks=pytest.mark.trueport(precision="half")),
        pytest.param("no parameter 'y'", marks=pytest.mark.trueport(overwrites=["y"])),
    ],
)
def test_a_wrong_marker_is_refused(words):
    with pytest.raises(InputError, match=words):
        assert_kernel(squares, torch.square, torch.randn(9))


def test_each_case_of_a_file_has_its_own_marker(tmp_path):
    write_cases(tmp_path / "relu.cases.json", *[case("torch.relu", tensor([9]))] * 3)
    (tmp_path / "ops.py").write_text(KERNEL)
    (tmp_path / "conftest.py").write_text(
        "import pytest\n"
        "def pytest_collection_modifyitems(items):\n"
        "    for item in items[1:]:\n"
        "        item.add_marker(pytest.mark.trueport(overwrites=['data']))\n"
    )
    words = sys.executable, "-m", "pytest", "-q", "--trueport-kernel=ops.py:relu"
    output = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in output


def test_the_flags_state_the_same(tmp_path):
    write_cases(tmp_path / "cases.json", case("torch.relu", tensor([4, 9])))
    (tmp_path / "ops.py").write_text(KERNEL)
    words = "check", "cases.json", "--kernel", "ops.py:relu", "--precision", "tf32"
    stating = "--overwrites", "data", "--batched", "data"
    assert trueport_here(*words, *stating, cwd=tmp_path).exit_code == 0
    refused = trueport(*words, "--overwrites", "data,other", cwd=tmp_path)
    assert refused.returncode == 2
    (line,) = refused.stderr.splitlines()
    assert "has no parameter 'other'" in line
