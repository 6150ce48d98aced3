"""The command line, and input that cannot be used."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from half_support import WEIGHTS, X, floats, halve, overflowing, rows
from int8_support import save_model
from typer.testing import CliRunner

from trueport.cli import app, main
from trueport.errors import InputError
from trueport.half import convert, converter


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overflowing(tmp_path)
    np.savez("data.npz", x=X)
    save_model(tmp_path, name="out.onnx")


def half(*words, model="model.onnx", data="data.npz", output="out.onnx"):
    words = ["half", model, "--data", data, "-o", output, *words]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def refused(*words, **files):
    """The one line that is printed with status 2. No file has changed."""
    before = {each: each.read_bytes() for each in Path().iterdir()}
    with pytest.raises(InputError) as raised:
        half(*words, **files)
    assert {each: each.read_bytes() for each in Path().iterdir()} == before
    (line,) = str(raised.value).splitlines()
    return line


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(converter, "Survey", lambda *_: pytest.fail("the work began"))


def test_it_writes_the_model_and_the_reports():
    run = half("--json", "report.json", "--html", "report.html")
    assert run.exit_code == 0
    assert "2 of 2 layers in FP16, with 100.0% of the multiply-adds; 2 casts" in run.output
    codes = {each["code"] for each in json.loads(Path("report.json").read_text())["findings"]}
    assert codes == {"target-met", "fidelity", "rescaled", "written"}
    assert "square" in Path("report.html").read_text()


def test_a_target_that_is_missed_gives_status_1_and_the_best_model():
    Path("never.py").write_text("def score(expected, actual):\n    return 0.5")
    assert half("--metric", "never.py:score", "--min-score", "0.9").exit_code == 1
    assert Path("out.onnx").stat().st_size > 1000  # it holds weights now


def test_few_samples_are_a_warning():
    assert "warning few-samples" in half("--limit", "2").output


@pytest.mark.parametrize(
    ("words", "files", "said"),
    [
        (["--dtype", "fp8"], {}, "fp16"),
        (["--exclude", "nothing"], {}, "no node, tensor or module matches 'nothing'"),
        (["--min-cosine", "2"], {}, "--min-cosine"),
        ([], {"model": "absent.onnx"}, "absent.onnx"),
        ([], {"model": "data.npz"}, "not an ONNX model"),
        ([], {"data": "absent.npz"}, "absent.npz"),
        ([], {"output": "model.onnx"}, "model.onnx"),
        ([], {"output": "data.npz"}, "data.npz"),
        ([], {"output": "absent/out.onnx"}, "absent"),
    ],
)
def test_bad_arguments(no_work, words, files, said):
    assert said in refused(*words, **files)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_model_that_is_narrow_already(tmp_path, request, dtype):
    halve(tmp_path / "model.onnx", X, dtype=dtype)
    request.getfixturevalue("no_work")
    assert f"is {dtype.upper()} already" in refused(model="half.onnx")


@pytest.mark.parametrize(
    ("graph", "said"),
    [
        (rows("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)"), "already quantized"),
        (rows("y = Add(x, x)").replace("float", "double"), "has no FP32 tensor"),
        (rows("y = Add(x, x)").replace("float", "float16"), "is FP16 already"),
    ],
)
def test_other_models_that_are_not_fp32(tmp_path, no_work, graph, said):
    save_model(tmp_path, graph, floats(s=0.1))
    assert said in refused()


@pytest.mark.parametrize(("data", "said"), [(X[:, :5], "16"), (X[:0], "no samples")])
def test_data_that_does_not_fit(data, said):
    np.savez("data.npz", x=data)
    assert said in refused()


def test_data_that_the_float_model_cannot_take(tmp_path):
    save_model(tmp_path, rows("h = MatMul(x, u)  y = Sqrt(h)"), WEIGHTS)
    assert "gives NaN in y" in refused()


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_written_model_that_is_refused(monkeypatch, dtype):
    save = converter.save_model

    def spoil(model, *arguments, **options):
        next(node for node in model.graph if node.op_type == "Sqrt").op_type = "Not"
        return save(model, *arguments, **options)

    monkeypatch.setattr(converter, "save_model", spoil)
    assert "refuses the model that would be written" in refused("--dtype", dtype)


@pytest.mark.parametrize("scale", [1e-9, 1e7])
def test_narrow_io_for_values_that_the_type_cannot_hold(tmp_path, scale):
    save_model(tmp_path, rows("y = MatMul(x, u)"), floats(u=scale * WEIGHTS["u"]))
    assert "--narrow-io: y" in refused("--narrow-io")


def test_bad_input_gives_status_2(monkeypatch, capsys):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(
        sys, "argv", ["trueport", "half", "absent.onnx", "--data", "data.npz", "-o", "out.onnx"]
    )
    with pytest.raises(SystemExit, match="2"):
        main()
    assert capsys.readouterr().err.startswith("error: absent.onnx")


def test_an_interrupt_leaves_the_old_output():
    def interrupt(*_):
        raise KeyboardInterrupt

    old = Path("out.onnx").read_bytes()
    assert convert("model.onnx", "out.onnx", data=X, progress=interrupt).interrupted
    assert Path("out.onnx").read_bytes() == old
