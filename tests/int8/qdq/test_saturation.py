"""Weights for ONNX Runtime must give the same on x86 with and without VNNI."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from int8_networks import tuned
from int8_support import alarms, normal, save_model
from onnx.numpy_helper import to_array

from trueport.int8 import compare
from trueport.int8.qdq.saturation import Pairs, unsafe_layers
from trueport.int8.tuning.optimization.rounding import compensated

# The node, the shapes of a sample and of the weights, and their axes in the order of the sum.
LAYERS = {
    "odd channels": ("Conv(x, w)", (3, 9, 9), (16, 3, 3, 3), (0, 2, 3, 1)),
    "even channels": ("Conv<pads=[1, 1, 1, 1]>(x, w)", (16, 6, 6), (16, 16, 3, 3), (0, 2, 3, 1)),
    "pointwise": ("Conv(x, w)", (32, 4, 4), (16, 32, 1, 1), (0, 2, 3, 1)),
    "one channel": ("Conv(x, w)", (1, 9, 9), (16, 1, 5, 5), (0, 2, 3, 1)),
    "groups": ("Conv<group=2>(x, w)", (10, 7, 7), (16, 5, 3, 3), (0, 2, 3, 1)),
    "depthwise": ("Conv<group=16>(x, w)", (16, 7, 7), (16, 1, 3, 3), None),
    "matmul": ("MatMul(x, w)", (5, 801), (801, 24), (1, 0)),
    "stack": ("MatMul(x, w)", (2, 5, 40), (2, 40, 24), (0, 2, 1)),
    "gemm": ("Gemm<transB=1>(x, w)", (64,), (24, 64), (0, 1)),
}


def quantized(folder, kind):
    """Large weights of one sign on large inputs, which is what saturates."""
    node, sample, shape, _ = LAYERS[kind]
    sizes, free = ", ".join(map(str, sample)), ", ?" * len(sample)
    graph = f"(float[N, {sizes}] x) => (float[N{free}] y) {{ h = {node}  y = Neg(h) }}"
    model = save_model(folder, graph, {"w": 1 + normal(*shape) / 2})
    data = 1 + normal(32, *sample) / 8 + normal(32, *[1] * len(sample), seed=1) / 8
    output, _, report = tuned(model, data, target="onnxruntime", min_int8_share=1, min_cosine=0.9)
    return model, output, data, report


def stored_codes(model):
    int8 = (each for each in model.graph.initializer if each.data_type == onnx.TensorProto.INT8)
    return max(int8, key=lambda each: np.prod(each.dims))


def saturating(path):
    """About the same weights, on a grid twice as fine."""
    model = onnx.load(path)
    codes = stored_codes(model)
    (scale,) = (w for w in model.graph.initializer if w.name == codes.name[:-9] + "scale")
    codes.raw_data = (2 * to_array(codes).astype(int)).clip(-127, 127).astype(np.int8).tobytes()
    scale.raw_data = (to_array(scale) / 2).tobytes()
    onnx.save(model, other := path.with_name("saturating.onnx"))
    return other


@pytest.mark.parametrize("kind", LAYERS)
def test_no_pair_of_products_passes_16_bits_and_other_weights_are_warned_of(tmp_path, kind):
    model, output, data, report = quantized(tmp_path, kind)
    codes = to_array(stored_codes(onnx.load(output))).astype(int)
    warned = [code for code, _ in alarms(compare(model, saturating(output), data))]
    assert not alarms(report)
    if (order := LAYERS[kind][3]) is None:
        assert (codes.max(), "saturating-weights" in warned) == (127, False)
        return
    rows = codes.transpose(order)
    rows = rows.reshape(len(rows), -1) if codes.ndim == 4 else rows.reshape(-1, rows.shape[-1])
    assert 126 <= np.abs(np.add.reduceat(rows, np.arange(0, rows.shape[1], 2), 1)).max() <= 128
    assert "saturating-weights" in warned
    assert "saturating-weights" not in dict(alarms(compare(model, output, data)))


@pytest.mark.parametrize("seed", range(4))
def test_compensation_keeps_each_outputs_scale(seed):
    pairs, weights = Pairs(np.arange(0, 48, 2), np.arange(1, 48, 2)), 2 + normal(60, 48, seed=seed)

    def reach(rows):
        return np.maximum(np.abs(rows).max(1), pairs.peaks(rows))

    rows = normal(200, 4, seed=seed) @ normal(4, 48) + normal(200, 48) / 20
    codes = compensated(127 * weights / reach(weights)[:, None], rows, pairs)
    assert (reach(codes) == 127).all()


def test_a_sum_that_is_too_large_is_taken_from_the_smaller_weight():
    codes = np.array([[100, 30, -2, -127], [127, -127, 64, 63]], np.float32)
    Pairs(np.array([0, 2]), np.array([1, 3])).limit(codes)
    assert codes.tolist() == [[100, 27, 0, -127], [127, -127, 64, 63]]


ON_HASWELL = """
import sys, numpy, onnxruntime
for path in sys.argv[1:]:
    data = numpy.load(path + ".npy")
    session = onnxruntime.InferenceSession(path)
    numpy.save(path + ".fused.npy", session.run(None, {"raw": data})[0])
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(path, options)
    numpy.save(path + ".exact.npy", session.run(None, {"raw": data})[0])
"""


def at_the_limit(folder, kind, is_safe):
    """Half of the weights are 127: one of each pair, or else any."""
    node, sample, shape, order = LAYERS[kind]
    sizes, free = ", ".join(map(str, sample)), ", ?" * len(sample)
    graph = f"""(float[N, {sizes}] raw) => (float[N{free}] y) {{
        codes = QuantizeLinear(raw, one, zero)  x = DequantizeLinear(codes, one, zero)
        w = DequantizeLinear(stored, one, middle)  h = {node}
        result = QuantizeLinear(h, step, zero)  y = DequantizeLinear(result, step, zero)
    }}"""
    chosen = normal(*shape) > 0
    if is_safe and order:
        turned = chosen.transpose(order)
        rows = turned.reshape(len(turned), -1) if len(shape) == 4 else turned.copy()
        rows[..., 1::2] = ~rows[..., :-1:2]
        chosen = rows.reshape(turned.shape).transpose(np.argsort(order))
    terms = chosen.size / (24 if len(shape) < 4 else 16)
    weights = {"one": np.float32(1), "zero": np.uint8(0), "step": np.float32(127 * terms)}
    weights |= {"stored": np.int8(127) * chosen, "middle": np.int8(0)}
    weights = {name: np.asarray(each) for name, each in weights.items()}
    path = save_model(folder, graph, weights, name=f"{kind}-{is_safe}.onnx")
    np.save(f"{path}.npy", np.full((2, *sample), 255, np.float32))
    return path


@pytest.mark.heavy
def test_on_an_emulated_haswell_just_the_weights_that_are_warned_of_saturate(tmp_path):
    if not (qemu := shutil.which("qemu-x86_64")) or platform.machine() != "x86_64":
        pytest.skip("needs qemu-x86_64 on x86")
    paths = [at_the_limit(tmp_path, kind, is_safe) for kind in LAYERS for is_safe in (True, False)]
    expected = {path: any(unsafe_layers(ir.load(path))) for path in paths}
    assert sum(expected.values()) == len(LAYERS) - 1
    command = [qemu, "-cpu", "Haswell", sys.executable, "-c", ON_HASWELL, *expected]
    subprocess.run(command, check=True, capture_output=True)

    def differs(path):
        fused, exact = (np.load(f"{path}.{each}.npy") for each in ("fused", "exact"))
        return bool(np.abs(fused - exact).max() > 0.03 * np.abs(exact).max())

    assert {path: differs(path) for path in expected} == expected
