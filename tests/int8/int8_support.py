"""Small models and data for the INT8 tests."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from trueport.int8 import calibrate, read_ranges
from trueport.int8.statistics.summary import TensorStatistics

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

SAMPLES = Path(__file__).parent / "samples"
SHARED = Path(__file__).resolve().parents[3] / "shared"
DOUBLE = "(float[N, 4] x) => (float[N, 4] y) { y = Add(x, x) }"


finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
batch_lists = st.lists(
    arrays(np.float32, st.integers(1, 40), elements=finite), min_size=1, max_size=5
)


def shared(relative):
    if not (SHARED / relative).exists():
        pytest.skip(f"needs {relative} in the folder 'shared' beside the checkout")
    return SHARED / relative


def parse_model(graph, weights=None, functions="", opset=18):
    head = f'<ir_version: {9 if opset < 21 else 10}, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{head} test {graph} {functions}")
    for name, weight in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def save_model(folder, graph=DOUBLE, weights=None, functions="", opset=18, name="model.onnx"):
    onnx.save(parse_model(graph, weights, functions, opset), folder / name)
    return folder / name


def write_cache(path, ranges, header="TRT-100300-EntropyCalibration2"):
    lines = (f"{name}: {np.float32(amax / 127).view(np.uint32):x}" for name, amax in ranges.items())
    path.write_text("\n".join([header, *lines, ""]))
    return path


def run(model, **feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Fused integer kernels saturate on an x86 processor without VNNI.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def alarms(report):
    """The code and subject of each warning and error."""
    return [(each.code, each.subject) for each in report.findings if each.severity != "note"]


def save_rfdetr(folder):
    """The graph of a user's cache, with random weights."""
    packed = shared("data/ranges/rfdetr_graph.onnx.gz").read_bytes()
    model = onnx.load_from_string(gzip.decompress(packed))
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and (count := np.prod(weight.dims)) > 8192:
            weight.raw_data = (0.02 * normal(count)).tobytes()
    onnx.save(model, folder / "model.onnx")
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


def measured(*batches):
    tensor = TensorStatistics.keeping(["logarithmic", "doubling"])
    for batch in batches:
        tensor.add(batch)
    return tensor
