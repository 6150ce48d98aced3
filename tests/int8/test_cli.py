import inspect
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from int8_networks import resnet
from int8_support import normal, picture, save_model, trueport
from typer.testing import CliRunner

from trueport.cli import app, int8
from trueport.errors import InputError
from trueport.int8 import calibrate, read_ranges
from trueport.int8.formats import FORMATS
from trueport.int8.methods import METHODS
from trueport.onnx_graph.data.preprocess import PRESETS
from trueport.report import Report

CACHE = "TRT-8601-EntropyCalibration2\n[bold]x: 3f800000\n"


def without(*modules):
    return f"sys.modules.update(dict.fromkeys({modules}))"


NO_EXTRAS = without("torch", "onnx", "onnx_ir", "onnxruntime", "numba", "PIL")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path, "(float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Add(x, x) }")
    for folder in ("images", "empty"):
        (tmp_path / folder).mkdir()
    picture(30, 30).save("images/a.png")
    np.save("wrong.npy", normal(2, 5))
    (tmp_path / "in.cache").write_text(CACHE)
    (tmp_path / "bad.cache").write_text(CACHE + "oops\n")


def test_calibrate_needs_no_torch_and_turns_telemetry_off(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    watch = (
        "import os\n"
        "sys.addaudithook(lambda event, given: event == 'import' and given[0] == 'onnxruntime' "
        "and print('telemetry off:', os.environ.get('ORT_DISABLE_TELEMETRY')))"
    )
    command = (
        "int8 calibrate model.onnx --data images --preprocess unit --size native --mean 0.5 "
        "--std 0.25,0.5,0.5 --bgr --method minmax --tensorrt-version 8.6.1 -o out.cache "
        "--json report.json --junit report.xml"
    )
    run = trueport(*command.split(), before=f"{without('torch')}\n{watch}")
    assert run.returncode == 0
    assert run.stdout.startswith("telemetry off: 1\n")
    assert "fed 1 sample, from -2 to 2" in run.stdout
    assert read_ranges("out.cache") == pytest.approx({"x": 2, "y": 4})
    assert (tmp_path / "out.cache").read_text().startswith("TRT-8601-EntropyCalibration2\n")
    assert json.loads((tmp_path / "report.json").read_text())["summary"]["passed"] == 2
    assert len(ElementTree.parse("report.xml").findall(".//testcase")) == 2


def test_convert_needs_no_extra():
    run = trueport("int8", "convert", "in.cache", "--to", "aimet", "-o", "out", before=NO_EXTRAS)
    assert run.returncode == 0
    assert read_ranges("out") == {"[bold]x": 127}


def test_calibrate_names_its_extra():
    command = "int8 calibrate model.onnx --data images -o out"
    run = trueport(*command.split(), before=NO_EXTRAS)
    assert run.returncode == 2
    assert "[onnx]" in run.stderr


def test_help_imports_nothing_heavy_and_names_every_choice():
    run = trueport("int8", "calibrate", "--help", before=without("numpy", "trueport.int8"))
    words = run.stdout.replace("-\n", "-").replace(",", " ").replace(".", " ").split()
    assert run.returncode == 0
    assert all(name in "".join(words) for name in [*METHODS, *FORMATS, *PRESETS])


def test_the_command_and_the_function_have_the_same_defaults():
    command = inspect.signature(int8.calibrate_command).parameters
    for name, parameter in inspect.signature(calibrate).parameters.items():
        if name in command:
            assert command[name].default == (parameter.default or None)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("calibrate model.onnx --data empty -o out", "empty: holds no images"),
        ("calibrate model.onnx --data wrong.npy -o out", "wrong.npy: [2, 5] does not fit"),
        ("convert bad.cache --to aimet -o out", "bad.cache: line 3: expected"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, command, cause):
    run = trueport("int8", *command.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.startswith(f"error: {cause}")
    assert run.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out", "pass --data"),
        ("--data images", "pass -o"),
        ("--data nowhere -o out", "nowhere: cannot read"),
        ("--data images -o out --bgr", "pass --preprocess too"),
        ("--data images -o out --preprocess raw --size big", "--size: 'big'"),
        ("--data images -o out --preprocess raw --mean a,b", "--mean: 'a,b'"),
        ("--data images -o out --json model.onnx", "would overwrite"),
        ("--data images --preprocess raw --size 4x6 -o model.onnx", "is an input"),
        ("--data images --preprocess raw --size 4 -o nowhere/out", "cannot write"),
        ("--data images --preprocess raw --size 4 -o out --save-statistics out", "two outputs"),
    ],
)
def test_options_that_cannot_be_used(options, cause):
    result = CliRunner().invoke(app, ["int8", "calibrate", "model.onnx", *options.split()])
    assert isinstance(result.exception, InputError)
    assert cause in str(result.exception)


def test_audit_and_diff_need_no_extra():
    for command in ("audit in.cache --preprocess unit", "diff in.cache in.cache"):
        run = trueport("int8", *command.split(), before=NO_EXTRAS)
        assert (run.returncode, run.stderr) == (0, "")
    run = trueport("int8", "lint", "model.onnx", before=NO_EXTRAS)
    assert (run.returncode, "[onnx]" in run.stderr) == (2, True)


def test_from_images_to_a_checked_model(tmp_path):
    resnet(tmp_path)
    data = "--data images --preprocess imagenet"
    for command, status, code in [
        (f"calibrate model.onnx {data} -o a.cache", 0, "written"),
        (f"audit a.cache --model model.onnx {data}", 0, "signal-to-noise"),
        ("audit in.cache --model model.onnx", 1, "stale-cache"),
        ("quantize model.onnx --ranges a.cache --exclude c4 -o q.onnx", 0, "float-layer"),
        ("lint q.onnx", 0, "float-layer"),
        (f"compare model.onnx q.onnx {data} --min-cosine 1", 1, "low-fidelity"),
        ("convert q.onnx --to tensorrt -o b.cache", 0, "written"),
        ("diff a.cache b.cache", 0, "unpaired"),
    ]:
        reports = ["--json", "report.json", "--junit", "report.xml"]
        result = CliRunner().invoke(app, ["int8", *command.split(), *reports])
        assert result.exit_code == status, result.output
        assert code in [each.code for each in Report.read_json("report.json").findings]
        assert ElementTree.parse("report.xml").getroot().get("failures") == str(status)
