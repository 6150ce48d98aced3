"""Tensors that are too large or too small for FP16."""

import re

import numpy as np
import onnx
import pytest
from half_support import (
    FLOAT16,
    NORM_CONSTANTS,
    RMS_NORM,
    WEIGHTS,
    X,
    error_between,
    evaluated,
    floats,
    halve,
    halved,
    normal,
    overflowing,
    rows,
)
from onnxruntime.transformers.float16 import convert_float_to_float16

NORMS = {
    "rms": RMS_NORM,
    "square as a product": RMS_NORM.replace("Pow(h, two)", "Mul(h, h)"),
    "reciprocal root": RMS_NORM.replace("n = Div(h, root)", "r = Reciprocal(root) n = Mul(h, r)"),
    "negative power": RMS_NORM.replace("Sqrt(padded)", "Pow(padded, power)").replace("Div", "Mul"),
    "layer, in steps": "m = ReduceMean(h, last) c = Sub(h, m)" + RMS_NORM.replace("(h,", "(c,"),
    "layer": "n = LayerNormalization<epsilon = 1e-12>(h, ones)",
    "length": "length = ReduceL2(h, last)  least = Max(length, epsilon)  n = Div(h, least)",
}


def test_the_evaluator_sees_what_a_plain_conversion_does(tmp_path):
    source = overflowing(tmp_path)
    plain = convert_float_to_float16(onnx.load(source), keep_io_types=True)
    nodes = sorted(plain.graph.node, key=lambda node: "x" not in node.input)
    plain.graph.ClearField("node")
    plain.graph.node.extend(nodes)
    assert error_between(evaluated(source, {"x": X}), evaluated(plain, {"x": X})) > 0.5


def test_a_plain_model_is_narrow_throughout(tmp_path):
    result = halved(tmp_path, rows("h = MatMul(x, u) r = Relu(h) y = MatMul(r, v)"), WEIGHTS, X)
    assert result.error() < 2e-3
    assert {each.data_type for each in result.model.graph.initializer} == {FLOAT16}
    assert (result.measure("casts"), result.measure("narrow_share")) == (2, 1)
    assert [each.code for each in result.report.findings] == ["target-met", "fidelity", "written"]


@pytest.mark.parametrize("scale", [1e-5, 300, 1e6])
@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_takes_any_scale_with_no_cast(tmp_path, norm, scale):
    constants = NORM_CONSTANTS | floats(epsilon=1e-12, power=-0.5, ones=np.ones(16))
    weights = WEIGHTS | constants | {"u": np.float32(scale) * WEIGHTS["u"]}
    result = halved(tmp_path, rows(f"h = MatMul(x, u) {NORMS[norm]} y = MatMul(n, v)"), weights, X)
    assert result.error() < 3e-3
    assert (result.measure("casts"), result.measure("narrow_share")) == (2, 1)


def test_the_factor_is_folded_away_and_told(tmp_path):
    result = halve(overflowing(tmp_path), X)
    assert result.count("Mul") == 0
    assert "h peaks at" in result.told("rescaled")
    assert "to suit the tensors around it" in result.told("rescaled")
    assert any(node.output[0].startswith("h_over_") for node in result.model.graph.node)
    assert {each.name for each in result.report.profile.tensors if each.shift} >= {"h", "square"}


@pytest.mark.parametrize("factor", [3.0, 1 / 3])
def test_there_is_room_for_other_data(tmp_path, factor):
    assert halve(overflowing(tmp_path), X).error(x=factor * X[:16]) < 3e-3


@pytest.mark.parametrize("scale", [1e-9, 1e7])
def test_inputs_and_outputs_beyond_the_range(tmp_path, scale):
    graph = rows("h = MatMul(x, u) r = Relu(h) y = MatMul(r, v)")
    result = halved(tmp_path, graph, WEIGHTS, np.float32(scale) * X)
    assert result.error() < 2e-3
    assert result.measure("narrow_share") == 1


def test_a_factor_is_undone_before_a_curve(tmp_path):
    graph = rows("h = MatMul(x, u) s = Mul(h, h) t = Div(s, big) r = Tanh(t) y = MatMul(r, v)")
    result = halved(tmp_path, graph, WEIGHTS | floats(u=1e3 * WEIGHTS["u"], big=1e6), X)
    assert result.error() < 5e-3
    assert result.measure("casts") == 2


def test_the_cube_in_gelu(tmp_path):
    body = """h = MatMul(x, u)  cube = Pow(h, three)  t = Mul(cube, k)  s = Add(h, t)
        g = Tanh(s)  p = Add(g, one)  r = Mul(h, p)  y = MatMul(r, v)"""
    weights = WEIGHTS | floats(u=20 * WEIGHTS["u"], three=3, k=0.044715, one=1)
    result = halved(tmp_path, rows(body), weights, X)
    assert result.error() < 2e-3
    assert result.measure("casts") == 2


def test_a_tiny_epsilon_still_guards_a_row_of_zeros(tmp_path):
    weights = WEIGHTS | NORM_CONSTANTS | floats(epsilon=1e-12)
    result = halved(tmp_path, rows(f"h = MatMul(x, u) {RMS_NORM} y = MatMul(n, v)"), weights, X)
    assert result.error(x=X * (np.arange(32) % 2)[:, None]) < 3e-3


@pytest.mark.parametrize("loudest", [100, 3e3, 1e5])
def test_a_few_loud_rows_do_not_wipe_out_the_quiet_ones(tmp_path, loudest):
    """As the first token is in a language model."""
    graph = rows(f"h = MatMul(x, u) {RMS_NORM} y = MatMul(n, v)")
    data = normal(64, 16)
    data[::16] *= loudest
    result = halved(tmp_path, graph, WEIGHTS | NORM_CONSTANTS, data, batch=16)
    assert result.error() < 3e-3
    assert result.measure("narrow_share") == 1


def test_what_no_factor_fits_stays_in_fp32(tmp_path):
    graph = rows("h = MatMul(x, u) e = Exp(h) s = Add(e, one) r = Log(s) y = MatMul(r, v)")
    result = halved(tmp_path, graph, WEIGHTS | floats(u=8 * WEIGHTS["u"], one=1), X)
    assert result.error() < 2e-3
    assert "e peaks at" in result.told("fp32-tensor")
    assert (result.measure("casts"), result.measure("narrow_share")) == (4, 1)


def test_a_shared_table_is_stored_once(tmp_path):
    graph = f"""(int64[N] x) => (float[N, 4096] y) {{
        e = Gather(table, x)  d = MatMul(e, u)  h = Add(e, d)  {RMS_NORM}
        t = Transpose(table)  y = MatMul(n, t) }}"""
    weights = NORM_CONSTANTS | {"table": normal(4096, 16), "u": 300 * WEIGHTS["u"]}
    result = halved(tmp_path, graph, weights, np.arange(32))
    assert result.error() < 3e-3
    assert result.measure("bytes") < 1.1 * 2 * 4096 * 16


def test_a_deep_stack_of_norms(tmp_path):
    body = "h0 = MatMul(x, u)"
    for at in range(12):
        block = f"{RMS_NORM} d = MatMul(n, w)"
        body += re.sub(r"\b(h|square|mean|padded|root|n|d)\b", rf"\g<1>{at}", block)
        body += f" h{at + 1} = Add(h{at}, d{at})"
    weights = NORM_CONSTANTS | floats(u=1e4 * WEIGHTS["u"], w=2e4 * WEIGHTS["v"])
    result = halved(tmp_path, rows(f"{body} y = Identity(h12)"), weights, X)
    assert result.error() < 1e-2
    assert result.measure("casts") == 2
    assert result.count("Mul") <= 2
