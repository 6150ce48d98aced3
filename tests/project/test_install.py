"""Each extra alone, in a clean environment outside the checkout. This downloads packages."""

import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[2]
GIT_URL = f"git+file://localhost{ROOT}"  # older pips need the host
CACHE = "TRT-8601-EntropyCalibration2\nimages: 3c010a14\nfeatures: 0\n"

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT], check=True
    )
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives a function that runs the installed trueport, and returns its status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("venv", with_pip=True)

    def trueport(*words):
        run = subprocess.run(["venv/bin/trueport", *words], capture_output=True, text=True)
        assert "Traceback" not in run.stderr
        return run.returncode, run.stdout + run.stderr

    def install(*requirements):
        subprocess.run(["venv/bin/pip", "install", "--no-compile", *requirements], check=True)
        return trueport

    return install


@pytest.mark.parametrize("source", [pytest.param("wheel", marks=pytest.mark.slice), "git"])
def test_the_bare_package(install, wheel, source):
    trueport = install(wheel if source == "wheel" else GIT_URL)
    Path("model.cache").write_text(CACHE)
    status, output = trueport("int8", "audit", "model.cache", "--html", "page.html")
    assert (status, "zero-scale  features" in output) == (0, True)
    assert "addEventListener" in Path("page.html").read_text()
    assert trueport("layer", "generate", ROOT / "examples/ops.cpp", "-o", "layer.cpp")[0] == 0
    assert trueport("layer", "audit", "layer.cpp", "--schemas", ROOT / "examples/ops.cpp")[0] == 0
    for extra, words in {
        "torch": ["check", ROOT / "examples/add.json"],
        "onnx": ["int8", "lint", "model.cache"],
        "ray": ["check", ROOT / "examples/add.json", "--ray", "auto"],
    }.items():
        status, output = trueport(*words)
        assert (status, f"[{extra}]" in output) == (2, True)


def test_the_extra_torch(install, wheel):
    trueport = install(f"{wheel}[torch]", "torch==2.13.0")
    softmax = ROOT / "examples/softmax"
    status, output = trueport("check", f"{softmax}.json", "--kernel", f"{softmax}.py:faulty")
    assert (status, "unwritten-output" in output) == (1, True)
    status, output = trueport("sweep", "--op", "gelu.out")
    assert (status, "layout-dependent" in output) == (1, True)


def test_the_extra_onnx(install):
    trueport = install(f"trueport[onnx] @ {GIT_URL}")
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        test (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {
            y = MatMul(x, w) }""")
    onnx.save(model, "model.onnx")
    np.save("data.npy", np.random.default_rng(0).standard_normal((64, 2), np.float32))
    for command in (
        "calibrate model.onnx --data data.npy -o model.cache",
        "quantize model.onnx --ranges model.cache -o int8.onnx",
        "quantize model.onnx --data data.npy -o int8.onnx",
        "compare model.onnx int8.onnx --data data.npy",
    ):
        status, output = trueport("int8", *command.split())
        assert status == 0, output
