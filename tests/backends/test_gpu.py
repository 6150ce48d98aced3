"""Every command about kernels, on a real GPU: `make test-gpu`."""

import pytest
import torch
from support import ROOT

from trueport.check import check, explore, judge, sweep, watch

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA device"),
]
EXAMPLES = ROOT / "examples"


def errors_in(report):
    return [each for each in report.findings if each.severity == "error"]


def test_check():
    report = check(EXAMPLES / "add.json", backend="cuda", time=True)
    assert report.exit_status == 0, errors_in(report)
    unmasked = f"{EXAMPLES}/triton_add.py:unmasked"
    report = check(EXAMPLES / "add.json", kernel=unmasked, backend="cuda")
    assert "out-of-bounds-write" in {each.code for each in errors_in(report)}


@pytest.mark.parametrize(("kernel", "status"), [("sound", 0), ("faulty", 1)])
def test_explore(kernel, status):
    file = EXAMPLES / "matmul.py"
    report = explore(f"{file}:{kernel}", "torch:mm", f"{file}:example", backend="cuda", keep=None)
    assert report.exit_status == status, errors_in(report)


def test_judge():
    problem, *answers = (EXAMPLES / f"judge/{name}.py" for name in ("problem", "sound", "faulty"))
    sound, faulty = judge(problem, answers, backend="cuda").results
    assert (sound.verdict, faulty.verdict) == ("sound", "wrong"), (sound.reason, faulty.reason)
    assert sound.seconds


def test_sweep():
    report = sweep(["add", "mm", "native_layer_norm", "native_batch_norm"], backend="cuda")
    assert report.exit_status == 0, errors_in(report)


def test_watch(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import torch\n"
        "layer = torch.nn.TransformerEncoderLayer(64, 4, 128, 0.0, device='cuda').bfloat16()\n"
        "layer(torch.randn(5, 2, 64, device='cuda').bfloat16()).sum().backward()"
    )
    report = watch(script, shrink=None)
    assert report.exit_status == 0, errors_in(report)
