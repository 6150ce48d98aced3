import re
from types import SimpleNamespace

import numpy as np
import pytest
from int8_networks import norm_parameters, resnet
from int8_support import alarms, found, normal, save_model

from trueport.errors import InputError
from trueport.int8 import compare, convert, lint, read_ranges

WEIGHTS = {
    "s": np.array(0.1, np.float32),
    "other": np.array(0.2, np.float32),
    "half": np.array(0.1, np.float16),
    "nought": np.array(0, np.float32),
    "endless": np.array(np.inf, np.float32),
    "z": np.array(0, np.int8),
    "three": np.array(3, np.int8),
    "unsigned": np.array(0, np.uint8),
    "wide": np.array(0, np.int16),
    "s4": np.full(4, 0.1, np.float32),
    "z4": np.zeros(4, np.int8),
    "s3": np.full(3, 0.1, np.float32),
    "z3": np.zeros(3, np.int8),
    "w": normal(4, 4, 1),
    "m": normal(4, 4),
    "b": normal(4),
    "codes": np.ones((4, 4, 1), np.int8),
    "b32": np.ones(4, np.int32),
    **norm_parameters("n", 4),
}
CONV = "a = QDQ(x, s, z) k = QDQ<axis=0>(w, s4, z4) "


def saved(folder, body, opset=21):
    """`a = QDQ<attributes>(x, parameters)` stands for a pair."""
    body = re.sub(
        r"(\w+) = QDQ(<[^>]*>)?\((\w+)([^)]*)\)",
        r"\1_q = QuantizeLinear\2(\3\4) \1 = DequantizeLinear\2(\1_q\4)",
        body,
    )
    graph = f"(float[1, 4, 4] x) => (float[] y) {{ {body} }}"
    return save_model(folder, graph, WEIGHTS, opset=opset)


@pytest.mark.parametrize(
    "body",
    [
        CONV + "c = Conv(a, k, b) y = Relu(c)",
        CONV + "c = Conv(a, k) y = Add(c, a)",
        "a = QDQ(x, s, z) k = QDQ<axis=-1>(m, s4, z4) y = MatMul(a, k)",
        "a = QDQ(x, s, z) k = QDQ<axis=0>(m, s4, z4) t = Transpose(k) y = MatMul(a, t)",
        "i = Identity(s) c = Cast<to=3>(nought) a = QDQ(x, i, c) k = QDQ(m, s, z) y = MatMul(a, k)",
        CONV + "p = MaxPool<kernel_shape=[1]>(a) y = Conv(p, k)",
    ],
)
def test_a_sound_model_gets_no_finding(tmp_path, body):
    report = lint(saved(tmp_path, body))
    assert (report.findings, report.exit_status) == ([], 0)


@pytest.mark.parametrize(
    ("code", "severity", "subject", "body"),
    [
        ("zero-point", "error", "x", "a = QDQ(x, s, three) y = Neg(a)"),
        ("zero-point", "error", "w", "k = QDQ<axis=0>(w, s4, z) y = Mul(x, k)"),
        ("unsigned-codes", "warning", "x", "a = QDQ(x, s, unsigned) y = Neg(a)"),
        ("unsigned-codes", "warning", "x", "a = QDQ(x, s) y = Neg(a)"),
        ("bad-scale", "error", "x", "a = QDQ(x, nought, z) y = Neg(a)"),
        ("bad-scale", "error", "x", "a = QDQ(x, endless, z) y = Neg(a)"),
        (
            "computed-scale",
            "warning",
            "x",
            "r = ReduceMax<keepdims=0>(x) a = QDQ(x, r, z) y = Neg(a)",
        ),
        ("per-channel-activation", "error", "x", "a = QDQ<axis=1>(x, s4, z4) y = Neg(a)"),
        ("wrong-axis", "error", "w", "a = QDQ(x, s, z) k = QDQ<axis=1>(w, s4, z4) y = Conv(a, k)"),
        (
            "wrong-axis",
            "error",
            "m",
            "a = QDQ(x, s, z) k = QDQ<axis=0>(m, s4, z4) y = MatMul(a, k)",
        ),
        ("wrong-axis", "error", "m", "a = QDQ(x, s, z) k = QDQ(m, s4, z4) y = MatMul(a, k)"),
        ("wrong-axis", "error", "w", "a = QDQ(x, s, z) k = QDQ<axis=0>(w, s3, z3) y = Conv(a, k)"),
        ("int32-bias", "error", "b32", CONV + "d = DequantizeLinear(b32, s) y = Conv(a, k, d)"),
        ("quantized-bias", "warning", "b", CONV + "d = QDQ(b, s, z) y = Conv(a, k, d)"),
        ("integer-operator", "error", "y", "q = QuantizeLinear(x, s, z) y = ConvInteger(q, codes)"),
        ("unsupported-type", "error", "x", "a = QDQ(x, s, wide) y = Neg(a)"),
        ("scale-type", "error", "x", "a = QDQ(x, half, z) y = Neg(a)"),
        ("scale-type", "warning", "h", "h = Cast<to=10>(x) a = QDQ(h, s, z) y = Neg(a)"),
        (
            "unequal-pair",
            "warning",
            "x",
            "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, other, z) y = Neg(a)",
        ),
        ("half-quantized", "warning", "y", "a = QDQ(x, s, z) y = Conv(a, w)"),
        ("float-layer", "note", "y", "a = QDQ(x, s, z) n = Neg(a) y = Conv(n, w)"),
        ("blocked-fusion", "warning", "c", CONV + "c = Conv(a, k) d = QDQ(c, s, z) y = Relu(d)"),
        ("blocked-fusion", "warning", "y", CONV + "c = Conv(a, k) d = QDQ(c, s, z) y = Add(d, a)"),
        ("float-skip", "note", "y", CONV + "c = Conv(a, k) y = Add(c, x)"),
        ("quantized-logits", "warning", "x", "a = QDQ(x, s, z) d = Div(a, s) y = Softmax(d)"),
        (
            "quantized-residual",
            "warning",
            "x",
            "a = QDQ(x, s, z) n = Neg(x) r = Add(a, n) y = LayerNormalization(r, b)",
        ),
        ("unshared-scale", "warning", "x", "a = QDQ(x, s, z) c = QDQ(x, other, z) y = Mul(a, c)"),
        ("quantized-output", "warning", "y", "n = Neg(x) y = QDQ(n, s, z)"),
        (
            "int8-weights",
            "note",
            "codes",
            "a = QDQ(x, s, z) k = DequantizeLinear<axis=0>(codes, s4, z4) y = Conv(a, k)",
        ),
    ],
)
def test_each_violation_is_named_and_nothing_else(tmp_path, code, severity, subject, body):
    report = lint(saved(tmp_path, body))
    assert [(f.code, f.severity, f.subject) for f in report.findings] == [(code, severity, subject)]
    assert report.exit_status == (severity == "error")


def test_a_low_opset_and_a_violation_inside_a_branch(tmp_path):
    assert alarms(lint(saved(tmp_path, CONV + "y = Conv(a, k)", opset=11))) == [("low-opset", "w")]
    branches = """c = Cast<to=9>(s) y = If(c) <
        then_branch = t () => (float[] p) { a = QDQ(x, s, three) p = Neg(a) },
        else_branch = e () => (float[] n) { n = Neg(x) }>"""
    assert alarms(lint(saved(tmp_path, branches))) == [("zero-point", "x")]


def test_a_float_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="no Q/DQ"):
        lint(save_model(tmp_path))


def test_the_ranges_of_asymmetric_and_conflicting_pairs(tmp_path):
    body = "a = QDQ(x, s, z) c = QDQ(x, other, z) n = Mul(a, c) y = QDQ(n, s, three)"
    report = convert(saved(tmp_path, body), tmp_path / "cache", to="tensorrt")
    assert read_ranges(tmp_path / "cache") == pytest.approx({"x": 25.4, "y": 13.1})
    assert alarms(report) == [("unshared-scale", "x")]
    assert found(report, "made-symmetric").subject == "y"


def test_the_default_output_of_onnx_runtime(tmp_path):
    from onnxruntime.quantization import quantize_static

    model, output, images = resnet(tmp_path), tmp_path / "ort.onnx", normal(8, 3, 16, 16)
    quantize_static(model, output, SimpleNamespace(get_next=[None, {"images": images}].pop))
    errors = {each.code for each in lint(output).findings if each.severity == "error"}
    assert errors == {"zero-point", "int32-bias"}
    ranges = read_ranges(output)
    assert ranges["images"] == pytest.approx(np.abs(images).max(), rel=0.01)
    assert {"r0", "logits"} <= ranges.keys()
    # It drops each ReLU and leaves that to the zero point, which is no error.
    report = compare(model, output, images)
    assert min(found(report, "signal-to-noise").measures.values()) > 20
