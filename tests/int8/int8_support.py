"""Small models and data for the INT8 tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from trueport.int8 import calibrate, read_ranges

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

SAMPLES = Path(__file__).parent / "samples"
SHARED = Path(__file__).resolve().parents[3] / "shared"
DOUBLE = "(float[N, 4] x) => (float[N, 4] y) { y = Add(x, x) }"


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"needs {relative} in the folder 'shared' beside the checkout")
    return SHARED / relative


def parse_model(graph, weights=None, functions=""):
    head = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'
    model = onnx.parser.parse_model(f"{head} test {graph} {functions}")
    for name, weight in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def save_model(folder, graph=DOUBLE, weights=None, functions=""):
    onnx.save(parse_model(graph, weights, functions), folder / "model.onnx")
    return folder / "model.onnx"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def picture(height=8, width=8, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(pixels)


def calibrated(model, data, **options):
    """The ranges that were written beside the model, if any, and the report."""
    cache = model.with_name("out.cache")
    cache.unlink(missing_ok=True)
    report = calibrate(model, data, cache, **options)
    return read_ranges(cache) if cache.exists() else None, report


def found(report, code):
    (finding,) = [each for each in report.findings if each.code == code]
    return finding


def trueport(*arguments, before=""):
    script = f"import sys\n{before}\nfrom trueport.cli import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
