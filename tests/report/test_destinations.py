"""No command loses a file, and none finds that out late."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from PIL import Image
from support import ROOT, trueport_here

from trueport.errors import InputError
from trueport.int8 import calibrate
from trueport.report import Report

HEAD = '<ir_version: 8, opset_import: ["": 17]> g (float[1,1,8,8] x) => (float[1,1,8,8] y)'
CALIBRATE = "int8 calibrate m.onnx --data x.npy"
WRITERS = [
    *(f"layer lint ops.cpp --{kind}" for kind in ("json", "junit", "html")),
    "layer generate ops.cpp -o",
    "cases design.yaml -o",
    "record -o {} script.py",
    f"{CALIBRATE} -o",
    f"{CALIBRATE} --to ort-json -o",
    f"{CALIBRATE} --save-statistics",
    "int8 convert m.cache --to aimet -o",
    "int8 quantize m.onnx --ranges m.cache -o",
]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/ops.cpp", ".")
    Path("design.yaml").write_text(
        "name: torch.abs\ninputs: [{type: tensor, dtypes: {values: [fp32]}}]"
    )
    Path("script.py").write_text("import torch; torch.ones(2).abs()")
    model = onnx.parser.parse_model(HEAD + " {y = Conv(x, w)}")
    weight = onnx.numpy_helper.from_array(np.ones((1, 1, 1, 1), np.float32), "w")
    model.graph.initializer.append(weight)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    np.save("x.npy", np.random.default_rng(0).random((4, 1, 8, 8), np.float32))
    Path("m.cache").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\ny: 3c010a14\n")


def run(command):
    try:
        return trueport_here(*command.split(), cwd=".")
    except InputError as error:
        return SimpleNamespace(exit_code=2, stdout="", stderr=str(error))


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(writer):
    (path := Path("out")).write_text(notes := '{"my": "notes"}')
    command = writer if "{}" in writer else writer + " {}"
    refused = run(command.format(path))
    assert (refused.exit_code, path.read_text()) == (2, notes)
    assert "--force" in refused.stderr
    assert run(command.format(f"{path} --force")).exit_code < 2
    path.chmod(0o600)
    assert run(command.format(path)).exit_code < 2
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o444)
    assert "read-only" in run(command.format(path)).stderr


def test_external_weights_are_no_report():
    before = Path("w.data").read_bytes()
    assert run(f"{CALIBRATE} -o out --json w.data").exit_code == 2
    assert (Path("w.data").read_bytes(), Path("out").exists()) == (before, False)


def test_an_input_is_known_under_another_name():
    Path("same").hardlink_to("ops.cpp")
    assert "is an input" in run("layer lint ops.cpp --force --json same").stderr


def test_a_file_is_no_folder():
    Path("reports").touch()
    refused = run("layer lint ops.cpp --json reports/x.json")
    assert (refused.exit_code, refused.stdout) == (2, "")


def test_a_name_that_a_cache_cannot_hold_is_refused_before_any_data():
    model = onnx.load("m.onnx")
    model.graph.output[0].name = model.graph.node[0].output[0] = "two\nlines"
    onnx.save(model, "m.onnx")
    with pytest.raises(InputError, match="use a JSON format"):
        calibrate("m.onnx", "x.npy", "out", progress=lambda *_: pytest.fail("it has begun"))


@pytest.mark.parametrize(("bits", "warns"), [(12, True), (16, False)])
def test_images_that_fill_few_of_their_bits_get_a_warning(bits, warns):
    Image.fromarray(np.linspace(0, 2**bits - 1, 16).astype(np.uint16).reshape(4, 4)).save("a.png")
    report = calibrate("m.onnx", "a.png", "out", preprocess="raw")
    assert any(each.code == "dark-images" for each in report.findings) == warns


def test_an_interrupted_calibration_says_that_nothing_was_written(monkeypatch):
    monkeypatch.setattr("trueport.int8.calibrate", lambda *_, **__: Report(interrupted=True))
    assert "nothing was written" in run(f"{CALIBRATE} -o out").stdout
