"""FP8, MXFP8, NVFP4 and INT4 graphs: what `lint` says of them, and the ranges that they hold."""

import re

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from int8_support import alarms, found, normal, parse_model

from trueport.errors import InputError
from trueport.int8 import audit, convert, diff, lint, read_ranges

TYPE = ir.DataType


def full(kind, *shape, value=1):
    return np.full(shape, value, np.float32).astype(kind.numpy())


def with_first(array, value):
    array.flat[0] = value
    return array


# A name gives the type and the shape. The input has 64 features, and the output 8.
WEIGHTS = {
    "s": full(TYPE.FLOAT, value=0.5),
    "other": full(TYPE.FLOAT, value=0.25),
    "nought": full(TYPE.FLOAT, value=0),
    "half": full(TYPE.FLOAT16),
    "z8": full(TYPE.FLOAT8E4M3FN, value=0),
    "z5": full(TYPE.FLOAT8E5M2, value=0),
    "z4": full(TYPE.INT4, value=0),
    "z": full(TYPE.INT8, value=0),
    "w": normal(64, 8),
    "w8x64": normal(8, 64),
    "g": normal(64),
    "s8": full(TYPE.FLOAT, 8),
    "zeros8": full(TYPE.FLOAT8E4M3FN, 8, value=0),
    "f8_64x8": full(TYPE.FLOAT8E4M3FN, 64, 8),
    "u8_64x8": full(TYPE.UINT8, 64, 8),
    "i4_64x8": full(TYPE.INT4, 64, 8),
    "u4_64x8": full(TYPE.UINT4, 64, 8),
    "i4_64x7": full(TYPE.INT4, 64, 7),
    "i4_8x4": full(TYPE.INT4, 8, 4),
    "i4_4x2x2": full(TYPE.INT4, 4, 2, 2),
    "f4_8x64": full(TYPE.FLOAT4E2M1, 8, 64),
    "f4_3x3": full(TYPE.FLOAT4E2M1, 3, 3),
    "f8_8x64": full(TYPE.FLOAT8E4M3FN, 8, 64),
    "f8_8x4": with_first(full(TYPE.FLOAT8E4M3FN, 8, 4), 0),
    "ones8x4": full(TYPE.FLOAT8E4M3FN, 8, 4),
    "f8_8x2": full(TYPE.FLOAT8E4M3FN, 8, 2),
    "f8_8x3": full(TYPE.FLOAT8E4M3FN, 8, 3),
    "nan_8x4": with_first(full(TYPE.FLOAT8E4M3FN, 8, 4), np.nan),
    "e_8x2": with_first(full(TYPE.UINT8, 8, 2, value=127), 0),
    "e_8x4": full(TYPE.UINT8, 8, 4, value=127),
    "nan_8x2": full(TYPE.UINT8, 8, 2, value=255),
    **{
        f"s{'x'.join(map(str, shape))}": full(TYPE.FLOAT, *shape)
        for shape in [(2, 8), (2, 7), (2, 4), (3, 8), (64, 8), (1, 2, 8), (2, 2, 2)]
    },
}
TRT_X = "q = trt.TRT_FP8QuantizeLinear(x, s) a = trt.TRT_FP8DequantizeLinear(q, s) "
TRT_W = "p = trt.TRT_FP8QuantizeLinear(w, s) k = trt.TRT_FP8DequantizeLinear(p, s) "
FP8_X = "q = QuantizeLinear(x, s, z8) a = DequantizeLinear(q, s, z8) "
FP8_W = "k = DequantizeLinear<axis=1>(f8_64x8, s8, zeros8) "
INT4_W = "k = DequantizeLinear<axis=0, block_size=32>(i4_64x8, s2x8) "
NV_X = """q, q8 = trt.TRT_FP4DynamicQuantize<axis=-1, block_size=16, scale_type=17>(x, s)
    qs = DequantizeLinear(q8, s) a = DequantizeLinear<axis=-1, block_size=16>(q, qs) """
NV_W = """ks = DequantizeLinear(f8_8x4, other)
    t = DequantizeLinear<axis=-1, block_size=16>(f4_8x64, ks) k = Transpose(t) """
MX_X = """q, e = trt.TRT_MXFP8DynamicQuantize<axis=-1, block_size=32, output_dtype=17>(x)
    a = trt.TRT_MXFP8DequantizeLinear<axis=-1, block_size=32, output_dtype=1>(q, e) """
MX_W = """t = trt.TRT_MXFP8DequantizeLinear<axis=-1, block_size=32, output_dtype=1>(f8_8x64, e_8x2)
    k = Transpose(t) """
PLAIN_X = "a = Identity(x) "
NVFP4, MXFP8, INT4 = NV_X + NV_W, MX_X + MX_W, PLAIN_X + INT4_W


def saved(folder, body, x="float[2, 4, 64]", opset=23):
    """Unless the body gives y, that is the product of its `a` and its `k`."""
    body += "" if "y = " in body else "y = MatMul(a, k)"
    weights = {name: WEIGHTS[name] for name in re.findall(r"\w+", body) if name in WEIGHTS}
    model = parse_model(f"({x} x) => (float[] y) {{ {body} }}", weights, opset=opset)
    model.opset_import.add(domain="trt", version=1)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("x", ["float[2, 4, 64]", "float[N, T, 64]"])
@pytest.mark.parametrize(
    "body",
    [
        TRT_X + TRT_W,
        TRT_X + FP8_W,
        FP8_X + FP8_W,
        FP8_X + FP8_W.replace("zeros8", "z8"),
        "q = QuantizeLinear<output_dtype=17>(x, s) a = DequantizeLinear(q, s) " + FP8_W,
        INT4,
        INT4.replace("Deq", "trt.Deq"),
        INT4.replace("Deq", "trt.TRT_INT4Deq"),
        PLAIN_X
        + "p = trt.TRT_INT4QuantizeLinear(w, s2x8) k = trt.TRT_INT4DequantizeLinear(p, s2x8)",
        "k = DequantizeLinear(i4_8x4, s) y = MatMul(k, x)",
        FP8_X
        + INT4_W
        + "p = QuantizeLinear(k, s, z8) d = DequantizeLinear(p, s, z8) y = MatMul(a, d)",
        NVFP4,
        PLAIN_X + NV_W,
        NVFP4.replace("<axis=-1, block_size=16, scale_type=17>", "<axis=2>"),
        "h = Cast<to=10>(x) " + NVFP4.replace("(x, s)", "(h, s)"),
        NVFP4 + "b = Cast<to=10>(a) c = Cast<to=10>(k) y = MatMul(b, c)",
        MXFP8,
        MXFP8.replace("<axis=-1, block_size=32, output_dtype=17>", ""),
        MXFP8.replace("trt.", ""),
        FP8_X + "n = Neg(x) r = Add(a, n) y = LayerNormalization(r, g)",
        """q, qs = trt.TRT_DynamicQuantize<block_shape=[1, 2, 32], output_type=17>(x)
        a = trt.TRT_BlockDequantize<block_shape=[1, 2, 32]>(q, qs)
        k = trt.TRT_BlockDequantize<block_shape=[32, 2]>(f8_64x8, s2x4) """,
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_valid_form_gets_no_finding(tmp_path, body, x):
    assert lint(saved(tmp_path, body, x)).findings == []


def alone(dequantizer):
    return f"k = {dequantizer} y = Mul(x, k)"


@pytest.mark.parametrize(
    ("code", "severity", "subject", "body"),
    [
        ("bad-scale", "error", "x", TRT_X.replace(", s)", ", nought)") + TRT_W),
        ("bad-scale", "error", "x", NVFP4.replace(", s)", ", nought)")),
        ("bad-scale", "error", "f8_8x4", NVFP4.replace("other", "nought")),
        ("bad-scale", "error", "f4_8x64", NVFP4.replace("f8_8x4", "nan_8x4")),
        ("bad-scale", "error", "f8_8x64", MXFP8.replace("e_8x2", "nan_8x2")),
        ("bad-scale", "error", "x", MXFP8.replace("(x)", "(x, s)")),
        ("bad-scale", "error", "x", NVFP4.replace("(x, s)", "(x)")),
        ("unsupported-type", "error", "x", FP8_X.replace("z8", "z5") + FP8_W),
        ("unsupported-type", "error", "u4_64x8", INT4.replace("i4_", "u4_")),
        ("unsigned-codes", "error", "u8_64x8", alone("DequantizeLinear(u8_64x8, s)")),
        ("mixed-types", "warning", "y", FP8_X.replace("z8", "z") + FP8_W),
        ("mixed-types", "warning", "y", NV_X + MX_W),
        ("mixed-types", "warning", "y", TRT_X + INT4_W),
        ("half-quantized", "warning", "y", NV_X + "y = MatMul(a, w)"),
        ("half-quantized", "warning", "y", PLAIN_X + MX_W),
        ("int4-activation", "warning", "x", FP8_X.replace("z8", "z4") + INT4_W),
        ("unequal-pair", "warning", "x", TRT_X.replace("(q, s)", "(q, other)") + TRT_W),
        ("unequal-pair", "warning", "x", NVFP4.replace("(q8, s)", "(q8, other)")),
        ("quantized-logits", "warning", "x", TRT_X + "y = Softmax(a)"),
        ("wrong-axis", "error", "f8_64x8", FP8_X + FP8_W.replace("axis=1", "axis=0")),
        ("wrong-axis", "error", "i4_64x8", INT4.replace("s2x8", "s8")),
        ("odd-size", "error", "i4_64x7", INT4.replace("x8", "x7")),
        ("odd-size", "error", "f4_3x3", alone("DequantizeLinear(f4_3x3, s)")),
        ("wrong-blocks", "error", "i4_64x8", INT4.replace("s2x8", "s2x4")),
        ("wrong-blocks", "error", "i4_64x8", INT4.replace("s2x8", "s64x8")),
        ("wrong-blocks", "error", "i4_64x8", INT4.replace("s2x8", "s1x2x8")),
        ("wrong-blocks", "error", "i4_64x8", INT4.replace("s2x8", "s3x8").replace("32", "24")),
        # Valid ONNX, with a short last block. TensorRT would read two blocks of 32.
        ("wrong-blocks", "error", "i4_64x8", INT4.replace("32", "48")),
        ("wrong-blocks", "error", "i4_4x2x2", alone("DequantizeLinear(i4_4x2x2, s2x2x2)")),
        ("wrong-blocks", "error", "f4_8x64", NVFP4.replace("f8_8x4", "f8_8x3")),
        ("wrong-blocks", "error", "f8_8x64", MXFP8.replace("e_8x2", "e_8x4")),
        ("wrong-blocks", "error", "x", NV_X.replace("16", "32") + NV_W),
        ("wrong-blocks", "error", "x", MX_X.replace("32", "16") + MX_W),
        ("wrong-blocks", "error", "x", NV_X.replace("-1", "1") + NV_W),
        ("wrong-blocks", "error", "x", NV_X.replace("-1", "5") + NV_W),
        ("wrong-blocks", "warning", "x", NVFP4.replace("16>(q, qs)", "32>(q, qs)")),
        ("wrong-blocks", "warning", "i4_64x8", INT4.replace("axis=0", "axis=1")),
        ("wrong-blocks", "warning", "f4_8x64", NV_X + NV_W.replace("16", "32").replace("x4", "x2")),
        ("wrong-blocks", "warning", "f8_64x8", FP8_X + INT4_W.replace("i4_", "f8_")),
        ("scale-type", "error", "x", NVFP4.replace("scale_type=17", "scale_type=1")),
        ("scale-type", "error", "f4_8x64", NVFP4.replace("(f4_8x64, ks)", "(f4_8x64, ones8x4)")),
        ("scale-type", "error", "x", TRT_X.replace(", s)", ", half)") + TRT_W),
        ("type-mismatch", "error", "x", FP8_X.replace("(x,", "<output_dtype=3>(x,") + FP8_W),
        ("type-mismatch", "error", "x", FP8_X.replace("(x, s, z8)", "(x, s, z)") + FP8_W),
        ("type-mismatch", "error", "i4_64x8", alone("DequantizeLinear(i4_64x8, s, z)")),
        ("type-mismatch", "error", "f8_8x64", MX_X + MX_W.replace("dtype=1", "dtype=17")),
        ("unfinished-export", "error", "k", alone("trt.TRT_FP4QDQ<block_size=16>(w)")),
        ("unfinished-export", "error", "w8x64", MXFP8.replace("f8_8x64, e_8x2", "w8x64, s")),
        ("unfinished-export", "error", "w", INT4.replace("i4_64x8", "w")),
        ("integer-operator", "error", "y", "y = local.MatMulNBits(x, u8_64x8, s)"),
        ("integer-operator", "error", "y", "y = local.GatherBlockQuantized(i4_64x8, x, s)"),
    ],
)
def test_each_violation_is_named_and_nothing_else(tmp_path, code, severity, subject, body):
    findings = lint(saved(tmp_path, body)).findings
    assert [(each.code, each.severity, each.subject) for each in findings] == [
        (code, severity, subject)
    ]
    assert findings[0].why
    assert findings[0].fix


def test_only_the_standard_operators_need_their_opset(tmp_path):
    assert alarms(lint(saved(tmp_path, TRT_X + TRT_W, opset=13))) == []
    assert alarms(lint(saved(tmp_path, MXFP8, opset=17))) == []
    assert alarms(lint(saved(tmp_path, NVFP4, opset=21))) == [("low-opset", "x")]


def test_shapes_and_types_are_known_after_tensorrts_own_operators(tmp_path):
    second = "h = MatMul(a, k) " + NV_X.replace("(x, s)", "(h, s)").replace("q", "r")
    body = MXFP8 + second.replace("Der", "Deq").replace(" a = ", " b = ") + "y = Neg(b)"
    assert (
        "h (8 values in blocks of 16)" in found(lint(saved(tmp_path, body)), "wrong-blocks").message
    )


def test_a_free_size_is_not_guessed(tmp_path):
    body = NV_X.replace("-1", "0") + "y = Neg(a)"
    assert alarms(lint(saved(tmp_path, body, "float[N, 64]"))) == []
    assert alarms(lint(saved(tmp_path, body, "float[1, 64]"))) == [("wrong-blocks", "x")]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (NVFP4.replace("scale_type=17", "scale_type=999"), "bad attribute"),
        (INT4.replace("32", '"large"'), "bad attribute"),
        ("y = trt.TRT_MXFP8DynamicQuantize(x)", "two outputs"),
        ("y = trt.TRT_FP8QuantizeLinear(x)", "lacks its tensor or its scale"),
    ],
)
def test_a_malformed_node_is_refused(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        lint(saved(tmp_path, body))


@pytest.mark.parametrize("body", [TRT_X + TRT_W, FP8_X + FP8_W])
def test_the_range_of_fp8_ends_at_448_steps(tmp_path, body):
    assert read_ranges(saved(tmp_path, body)) == {"x": 224}


@pytest.mark.parametrize(("body", "scheme"), [(NVFP4, "NVFP4"), (MXFP8, "MXFP8"), (INT4, "INT4")])
def test_blocks_have_no_range(tmp_path, body, scheme):
    model, cache = saved(tmp_path, body), tmp_path / "cache"
    for command in (audit, lambda m: diff(m, m), lambda m: convert(m, cache, to="tensorrt")):
        with pytest.raises(InputError, match=f"quantized to {scheme}, where no activation has"):
            command(model)
    assert not cache.exists()


def test_a_mixed_model_gives_the_ranges_that_it_has(tmp_path):
    body = NVFP4 + "h = MatMul(a, k) p = QuantizeLinear(h, s, z8) y = DequantizeLinear(p, s, z8)"
    report = convert(saved(tmp_path, body), tmp_path / "cache", to="tensorrt")
    assert read_ranges(tmp_path / "cache") == pytest.approx({"y": 224})
    assert found(report, "dropped-entries").subject == "x"
