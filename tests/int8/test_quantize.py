import numpy as np
import onnx
import onnx_ir as ir
import pytest
from int8_networks import resnet, transformer, weight
from int8_support import alarms, calibrated, found, normal, run, save_model, write_cache

from trueport.errors import InputError
from trueport.int8 import convert, lint, quantize, read_ranges

IMAGES, TOKENS = normal(16, 3, 16, 16), normal(16, 12, 16)


class Result:
    """A model that was quantized, and is valid ONNX."""

    def __init__(self, model, ranges, **options):
        self.path = model.with_name("q.onnx")
        cache = write_cache(model.with_name("ranges.cache"), ranges)
        self.report = quantize(model, self.path, ranges=cache, **options)
        onnx.checker.check_model(self.path, full_check=True)
        self.graph = ir.load(self.path).graph
        self.makers = {node.outputs[0].name: node for node in self.graph}

    def quantizer(self, result, index):
        node = self.makers[result].inputs[index].producer()
        return node.inputs[0].producer() if node and node.op_type == "DequantizeLinear" else None

    def quantized(self, result):
        """Which inputs of the node that gives this tensor have a pair."""
        return [n for n in range(len(self.makers[result].inputs)) if self.quantizer(result, n)]

    def assert_near(self, model, tolerance=0.05, **feeds):
        for expected, actual in zip(run(model, **feeds), run(self.path, **feeds), strict=True):
            expected, actual = np.float32(expected), np.float32(actual)
            assert 0 < np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


def quantized(model, data, **options):
    return Result(model, calibrated(model, data)[0], **options)


def test_a_convolutional_network(tmp_path):
    model = resnet(tmp_path)
    ranges, _ = calibrated(model, IMAGES)
    result = Result(model, ranges)
    result.assert_near(model, images=IMAGES)
    assert all(result.quantized(name) == [0, 1] for name in ("n0", "c1", "down", "c4", "logits"))
    assert "BatchNormalization" not in {node.op_type for node in result.graph}
    assert (result.quantized("a1"), result.quantized("a2")) == ([1], [0])  # the skips
    assert result.quantized("pooled") == [0]
    assert result.quantizer("a1", 1) is result.quantizer("c1", 0)
    _, scale, zero = (each.const_value for each in result.quantizer("c1", 0).inputs)
    assert scale.numpy() == np.float32(ranges["r0"] / 127)
    assert (zero.dtype, zero.numpy()) == (ir.DataType.INT8, 0)
    assert lint(result.path).findings == []
    assert found(result.report, "written").measures["int8_share"] == 1


def test_a_transformer_keeps_its_logits_and_its_stream_in_float(tmp_path):
    model = transformer(tmp_path)
    result = quantized(model, TOKENS)
    result.assert_near(model, 0.1, x=TOKENS)
    assert all(result.quantized(name) == [] for name in ("p", "sum1", "sum2", "stream", "y"))
    assert all(result.quantized(name) == [0, 1] for name in ("q", "logits", "mixed", "wide"))
    assert result.quantizer("q", 0) is result.quantizer("v", 0)
    assert lint(result.path).findings == []


def test_a_frozen_batch_norm_is_folded(tmp_path):
    graph = """(float[N, 3, 16, 16] x) => (float[N, 4, 14, 14] y) {
        c = Conv(x, w)  s = Mul(c, gain)  n = Add(s, shift)  y = Relu(n)
    }"""
    weights = {"w": normal(4, 3, 3, 3), "gain": normal(4, 1, 1), "shift": normal(4, 1, 1, seed=1)}
    model = save_model(tmp_path, graph, weights)
    result = quantized(model, IMAGES)
    assert (result.makers["n"].op_type, result.quantized("n")) == ("Conv", [0, 1])
    result.assert_near(model, x=IMAGES)


def test_long_attention_stays_in_float(tmp_path):
    result = quantized(transformer(tmp_path, length=513), normal(1, 513, 16))
    assert result.quantized("logits") == result.quantized("mixed") == []
    assert "513 keys" in found(result.report, "float-layer").message


def test_a_convolution_in_a_transformers_stream_is_no_residual_block(tmp_path):
    graph = """(float[N, 4, 6] x) => (float[N, 4, 6] y)
        { c = Conv(x, w) a = Add(c, x) y = LayerNormalization(a, g) }"""
    model = save_model(tmp_path, graph, {"w": weight(4, 4, 1), "g": np.ones(6, np.float32)})
    assert quantized(model, normal(4, 4, 6)).quantized("a") == []


def test_the_skip_around_a_silu_block(tmp_path):
    graph = """(float[N, 4, 6] x) => (float[N, 4, 6] y)
        { c = Conv(x, w) s = Sigmoid(c) m = Mul(c, s) y = Add(x, m) }"""
    result = quantized(save_model(tmp_path, graph, {"w": weight(4, 4, 1)}), normal(4, 4, 6))
    assert (result.quantized("y"), result.quantized("m")) == ([0], [])


@pytest.mark.parametrize(
    ("node", "data", "shape", "axis"),
    [
        ("y = Conv(x, w)", (2, 4, 5), (6, 4, 1), 0),
        ("y = Conv<group=4>(x, w)", (2, 4, 5), (4, 1, 3), 0),
        ("y = ConvTranspose(x, w)", (2, 4, 5), (4, 6, 1), 1),
        ("y = ConvTranspose<group=2>(x, w)", (2, 4, 5), (4, 3, 1), None),
        ("y = Gemm(x, w)", (2, 4), (4, 6), 1),
        ("y = Gemm<transB=1>(x, w)", (2, 4), (6, 4), 0),
        ("y = MatMul(x, w)", (2, 3, 4), (4, 6), 1),
        ("y = MatMul(x, w)", (2, 3, 4), (1, 4, 6), None),
        ("t = Transpose(w) y = MatMul(x, t)", (2, 3, 4), (6, 4), 1),
    ],
)
def test_weights_are_scaled_along_their_output_channels(tmp_path, node, data, shape, axis):
    free = ", ".join("?" * len(data))
    graph = f"(float{list(data)} x) => (float[{free}] y) {{ {node} }}"
    model, x = save_model(tmp_path, graph, {"w": normal(*shape)}), normal(*data)
    result = Result(model, {"x": np.abs(x).max()})
    assert result.quantizer("y", 1).attributes.get_int("axis") == axis
    result.assert_near(model, 0.03, x=x)
    assert lint(result.path).findings == []


def test_a_weight_that_is_used_two_ways_and_a_constant_first_factor(tmp_path):
    graph = """(float[4, 4] x) => (float[4, 4] y)
        { a = Gemm(x, w) b = Gemm<transB=1>(a, w) c = MatMul(w, w) y = MatMul(c, b) }"""
    model = save_model(tmp_path, graph, {"w": normal(4, 4)})
    result = quantized(model, normal(4, 4))
    assert [result.quantizer(name, 1).attributes.get_int("axis") for name in "ab"] == [1, 0]
    result.assert_near(model, x=normal(4, 4))


@pytest.mark.parametrize(
    ("opset", "dtype", "raised"),
    [(9, np.float32, 13), (11, np.float32, 13), (17, np.float32, 17), (17, np.float16, 19)],
)
def test_the_opset_is_raised_if_needed(tmp_path, opset, dtype, raised):
    model = resnet(tmp_path, opset, dtype)
    result = quantized(model, IMAGES)
    assert result.graph.opset_imports[""] == raised
    assert [value.name for value in result.graph.inputs] == ["images"]
    assert result.quantizer("c4", 0).inputs[1].dtype.numpy() == dtype
    assert result.report.summary == {"passed": 7, "failed": 0, "skipped": 0}
    result.assert_near(model, images=IMAGES.astype(dtype))
    assert lint(result.path).findings == []


@pytest.mark.parametrize("amax", [None, 0, np.inf, 3e38, 1e-30])
def test_a_layer_without_a_usable_scale_stays_in_float(tmp_path, amax):
    model = resnet(tmp_path)
    ranges = calibrated(model, IMAGES)[0] | {"r3": amax}
    result = Result(model, {name: each for name, each in ranges.items() if each is not None})
    assert result.quantized("c4") == result.quantized("a2") == []
    assert alarms(result.report) == [("float-layer", "c4")]
    assert "r3" in found(result.report, "float-layer").message
    costs = {"c0": 256 * 8 * 27, "c1, c2": 2 * 256 * 8 * 72, "down": 64 * 16 * 8}
    costs |= {"c3": 64 * 16 * 72, "c4": 64 * 16 * 144, "logits": 160}
    share = found(result.report, "written").measures["int8_share"]
    assert share == pytest.approx(1 - costs["c4"] / sum(costs.values()))
    assert not alarms(lint(result.path))


def test_a_clipped_softmax_and_excluded_layers_stay_in_float(tmp_path):
    model = transformer(tmp_path)
    result = Result(model, calibrated(model, TOKENS)[0] | {"p": 0.12}, exclude=["nar*"])
    skipped = [each.subject for each in result.report.results if each.status == "skipped"]
    assert skipped == ["mixed", "narrow"]
    assert result.quantized("mixed") == result.quantized("narrow") == []


def test_branches_plugins_and_integer_products(tmp_path):
    graph = """(float[4, 4] x, bool c, int32[2, 2] n) => (float[4, 4] y, int32[2, 2] m) {
        a = local.Plugin(x)
        b = MatMul(a, w)
        m = MatMul(n, n)
        y = If(c) <
            then_branch = t () => (float[4, 4] inner) { inner = MatMul(b, w) },
            else_branch = e () => (float[4, 4] other) { other = Neg(b) }>
    }"""
    result = Result(save_model(tmp_path, graph, {"w": normal(4, 4)}), {"a": 1, "b": 1})
    assert {each.subject: each.status for each in result.report.results} == {
        "b": "passed",
        "m": "skipped",
        "inner": "skipped",
    }


def test_a_stale_cache_is_refused_unless_forced(tmp_path):
    calibrated(transformer(tmp_path), TOKENS)
    shifted, output = transformer(tmp_path, first=101), tmp_path / "q.onnx"
    report = quantize(shifted, output, ranges=tmp_path / "out.cache")
    assert (report.exit_status, output.exists()) == (1, False)
    assert "--force" in found(report, "stale-cache").fix
    report = quantize(shifted, output, ranges=tmp_path / "out.cache", force=True)
    assert (report.exit_status, output.exists()) == (0, True)
    assert found(report, "stale-cache").severity == "warning"


def test_external_weights_stay_external(tmp_path):
    model = resnet(tmp_path, opset=11)
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin")
    quantized(model, IMAGES).assert_near(model, images=IMAGES)
    written = {path.name for path in tmp_path.iterdir()} - {"out.cache", "ranges.cache"}
    assert written == {"model.onnx", "w.bin", "q.onnx", "q.onnx.data"}


@pytest.mark.parametrize("to", ["aimet", "ort-json"])
def test_ranges_of_any_format_come_back_from_the_model(tmp_path, to):
    model = resnet(tmp_path)
    ranges, _ = calibrated(model, IMAGES)
    convert(tmp_path / "out.cache", tmp_path / "ranges", to=to)
    quantize(model, tmp_path / "q.onnx", ranges=tmp_path / "ranges")
    assert convert(tmp_path / "q.onnx", tmp_path / "back", to="tensorrt").exit_status == 0
    names = ["images", "r0", "r1", "r2", "r3", "down", "r4", "flat"]
    assert read_ranges(tmp_path / "back") == {name: ranges[name] for name in names}


def test_what_cannot_be_quantized(tmp_path):
    model, output = resnet(tmp_path), tmp_path / "q.onnx"
    cache = write_cache(tmp_path / "cache", {"c1": 1})
    assert (quantize(model, output, ranges=cache).exit_status, output.exists()) == (2, False)
    for arguments, options, cause in [
        ((model, model), {}, "is an input"),
        ((model, output), {"exclude": "nothing"}, "--exclude: no layer"),
        ((cache, output), {}, "not an ONNX model"),
    ]:
        with pytest.raises(InputError, match=cause):
            quantize(*arguments, ranges=cache, **options)
    with pytest.raises(InputError, match="no QuantizeLinear"):
        read_ranges(model)
    with pytest.raises(InputError, match="already quantized"):
        quantize(quantized(model, IMAGES).path, tmp_path / "again.onnx", ranges=cache)
    with pytest.raises(InputError, match="has no Conv"):
        quantize(save_model(tmp_path), output, ranges=write_cache(cache, {"x": 1}))


def test_shapes_that_only_a_run_shows(tmp_path):
    graph = """(float[N, T, 4] x) => (float[?, ?, ?] y) {
        a = MatMul(x, w) s = Shape(a) same = Abs(s) b = Reshape(a, same) y = MatMul(b, v)
    }"""
    result = Result(
        save_model(tmp_path, graph, {"w": normal(4, 4), "v": normal(4, 12)}), {"x": 1, "a": 1}
    )
    written = found(result.report, "written")
    assert written.measures["int8_share"] == 0.25
    assert "assumed input size" in written.message
