"""`quantize --data` as a whole: accuracy, targets, FP16, metrics and bad input."""

import json
from collections import Counter

import int8_networks as networks
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from int8_networks import (
    PROJECTIONS,
    encoder,
    error,
    images,
    matrix,
    measures,
    mobile,
    result,
    tokens,
    tuned,
)
from int8_support import alarms, found, normal, picture, save_model, trueport

from trueport.errors import InputError
from trueport.int8 import calibrate, compare, lint, quantize
from trueport.int8.targets import TARGETS
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import read_recipe
from trueport.int8.tuning.rewrite import Rewriter
from trueport.onnx_graph.fidelity.detection import Detector
from trueport.onnx_graph.files import load_model


def floats(recipe):
    return [name for name, layer in recipe["layers"].items() if layer["precision"] == "float"]


def folds(recipe):
    smoothed = {name: each.get("smoothing") for name, each in recipe["tensors"].items()}
    return {name: each.get("into") for name, each in smoothed.items() if each}


def smoothed_float(model, output):
    recipe, arrays = read_recipe(output.with_suffix(".recipe.yaml"))
    prepared = PreparedModel(load_model(model), model, TARGETS[recipe.target], False, False)
    for layer in recipe.layers.values():
        layer.rounding, layer.bias_correction = "nearest", False
    rewriter = Rewriter(prepared, recipe, arrays)
    rewriter.rewrite(prepared.layers)
    ir.save(rewriter.model, path := model.with_name("smoothed.onnx"))
    return path


@pytest.mark.parametrize("effort", ["fast", "standard"])
@pytest.mark.parametrize(("network", "data"), [(encoder, tokens), (mobile, images)])
def test_it_beats_plain_ranges_on_new_data_and_passes_lint(tmp_path, network, data, effort):
    model = network(tmp_path)
    output, recipe, _ = tuned(model, data(), effort=effort, min_int8_share=1)
    calibrate(model, data(), tmp_path / "cache")
    quantize(model, tmp_path / "plain.onnx", ranges=tmp_path / "cache")
    fresh = data(seed=1)
    assert not floats(recipe)
    assert error(model, output, fresh) < 0.7 * error(model, tmp_path / "plain.onnx", fresh)
    assert error(model, output, fresh) < 0.04
    assert not alarms(lint(output))
    onnx.checker.check_model(output, full_check=True)


@pytest.mark.parametrize("projections", ["separate", "split", None])
def test_compare_pairs_only_the_tensors_that_smoothing_left_alone(tmp_path, projections):
    model, data = (
        (encoder(tmp_path, projections), tokens) if projections else (mobile(tmp_path), images)
    )
    output, recipe, _ = tuned(model, data(), effort="fast", min_int8_share=1)
    ratios = found(compare(model, output, data(seed=1)), "signal-to-noise").measures
    assert min(ratios.values()) > 15
    assert any(folds(recipe).values())
    assert ratios.keys() >= ({"p", "o", "sum", "u", "a", "y"} if projections else {"c2", "y"})


@pytest.mark.parametrize("target", ["tensorrt", "onnxruntime"])
@pytest.mark.parametrize("skip", ["x", "n1"])
@pytest.mark.parametrize("projections", PROJECTIONS)
def test_the_smoothed_float_model_computes_the_same(tmp_path, projections, skip, target):
    model = encoder(tmp_path, projections, skip)
    output, recipe, _ = tuned(model, tokens(8), effort="fast", target=target)
    into = folds(recipe)
    assert into["n1"] == ("n1" if skip == "x" else None)
    assert (into["n2"], into["a"]) == ("n2", None)
    if projections == "overlap":
        assert not into.get("m")
        assert "k" not in into
    else:
        assert all(into[name] for name in "qkm")
    other_shape = normal(3, 7, 32, seed=5)
    assert error(model, smoothed_float(model, output), other_shape) < 1e-5


def test_smoothing_passes_relu_pools_and_groups(tmp_path):
    model = mobile(tmp_path)
    output, recipe, _ = tuned(model, images())
    assert folds(recipe)["p0"] == "n0"
    assert error(model, smoothed_float(model, output), images(seed=1)) < 1e-5


def test_shared_weights_and_visible_tensors_are_not_changed_for_one_reader(tmp_path):
    graph = """(float[N, 32] x) => (float[N, 32] y, float[N, 32] n) {
        n = LayerNormalization(x, g)  a = MatMul(n, w)
        m = LayerNormalization(a, g)  y = MatMul(m, w)
    }"""
    gain = np.geomspace(0.1, 30, 32, dtype=np.float32)
    model = save_model(tmp_path, graph, {"g": gain, "w": matrix(32, 32, 0) / gain[:, None]})
    output, recipe, _ = tuned(model, normal(64, 32), min_int8_share=1)
    assert folds(recipe) == {"n": None, "m": "m"}
    assert error(model, smoothed_float(model, output), normal(4, 32, seed=1)) < 1e-5


def two_branches(folder):
    """The small branch reads outliers that move among the channels, which nothing can smooth."""
    graph = """(float[N, 8, 32] x) => (float[N, 8, 32] y) {
        wide = MatMul(x, w0)  big = MatMul(wide, w1)
        huge = Pow(x, nine)  small = MatMul(huge, w2)  normed = LayerNormalization(small, g)
        y = Add(big, normed)
    }"""
    weights = {"w0": matrix(32, 256, 0), "w1": matrix(256, 32, 1), "w2": matrix(32, 32, 2)}
    return save_model(folder, graph, weights | {"g": np.ones(32, "f"), "nine": np.array(9, "f")})


def test_only_what_the_target_needs_stays_in_float(tmp_path):
    model, data = two_branches(tmp_path), normal(64, 8, 32)
    _, recipe, report = tuned(model, data)
    assert floats(recipe) == ["small"]
    assert not alarms(report)
    assert "small" in found(report, "float-layer").message
    assert measures(report, "written")["int8_share"] == pytest.approx(16 / 17)
    assert measures(report, "target-met")["samples"] == 16
    assert not floats(tuned(model, data, min_cosine=0.1)[1])


@pytest.mark.parametrize(("least", "status"), [(None, 0), (0.999, 1)])
def test_a_missed_target_is_said_and_the_model_written(tmp_path, least, status):
    model = two_branches(tmp_path)
    output, recipe, report = tuned(model, normal(64, 8, 32), min_cosine=least, min_int8_share=0.99)
    assert alarms(report) == [("target-missed", "cosine")]
    assert (report.exit_status, floats(recipe), output.exists()) == (status, [], True)


def test_exclusions_count_against_the_share(tmp_path):
    model = two_branches(tmp_path)
    _, recipe, report = tuned(model, normal(32, 8, 32), exclude="bi*", min_int8_share=0.9)
    assert floats(recipe) == ["big"]
    assert ("target-missed", "--min-int8-share") in alarms(report)


def test_a_module_is_excluded_and_named_by_its_path(tmp_path):
    proto = onnx.load(model := two_branches(tmp_path))
    for node, path in zip(proto.graph.node, ["net.mlp.0", "net.mlp.1"], strict=False):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", path, "mm"]))
    onnx.save(proto, model)
    _, recipe, report = tuned(model, normal(8, 8, 32), exclude="net.mlp", effort="fast")
    assert floats(recipe) == ["wide", "big"]
    assert "big in net.mlp.1" in found(report, "float-layer").message


def test_the_samples_that_judge_do_not_calibrate(tmp_path):
    model = save_model(
        tmp_path,
        "(float[N, 32] x) => (float[N, 32] y) { y = MatMul(x, w) }",
        {"w": matrix(32, 32, 0)},
    )
    data = normal(4, 32)
    data[2, 0] = 1000
    _, recipe, report = tuned(model, data)
    assert recipe["tensors"]["x"]["range"][1] < 10
    assert measures(report, "target-missed")["score"] < 0.9


def test_onnxruntime_fuses_every_layer_and_residual(tmp_path):
    model = networks.resnet(tmp_path)
    output, _, report = tuned(model, images(), target="onnxruntime", min_int8_share=1)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(output, options)
    counts = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert (counts["QLinearConv"], counts["QLinearAdd"], counts["QGemm"]) == (6, 2, 1)
    assert not counts.keys() & {"Conv", "FusedConv", "Relu", "Gemm"}
    assert error(model, output, images(seed=1)) < 0.03
    assert "no speed was measured" in report.findings[-1].fix


@pytest.mark.parametrize(("network", "data"), [(encoder, tokens), (mobile, images)])
def test_onnxruntime_runs_other_networks(tmp_path, network, data):
    model = network(tmp_path)
    output, _, _ = tuned(model, data(), target="onnxruntime")
    assert error(model, output, data(seed=1)) < 0.04


def test_fp16_halves_the_file_and_keeps_the_interface(tmp_path):
    model = networks.resnet(tmp_path, opset=13)
    output, recipe, _ = tuned(model, images(), fp16=True)
    weights = {each.data_type for each in onnx.load(output).graph.initializer}
    assert onnx.TensorProto.FLOAT not in weights
    assert not recipe["fp32_tensors"]
    assert result(output, images(2)).dtype == np.float32
    assert error(model, output, images(seed=1)) < 0.04
    assert not alarms(lint(output))
    onnx.checker.check_model(output, full_check=True)


def test_fp16_clamps_a_mask(tmp_path):
    pytest.importorskip("onnxruntime", "1.24")  # 1.23 truncates when it quantizes fp16
    model = encoder(tmp_path, masked=True)
    output, _, report = tuned(model, tokens(), fp16=True)
    assert found(report, "clamped-mask").subject == "mask"
    assert onnx.TensorProto.FLOAT not in {w.data_type for w in onnx.load(output).graph.initializer}
    assert error(model, output, tokens(seed=1)) < 0.04
    assert not alarms(lint(output))
    onnx.checker.check_model(output, full_check=True)


@pytest.mark.parametrize("size", [1, 1e5])
def test_fp16_rescales_what_would_overflow_and_the_ranges_with_it(tmp_path, size):
    graph = """(float[N, 1, 4, 32] x) => (float[N, 1, 8, 32] y) {
        h = MatMul(x, w)  square = Mul(h, h)  mean = ReduceMean(square, last)
        root = Sqrt(mean)  normed = Div(h, root)  y = Resize(normed, "", scales)
    }"""
    weights = {"w": 500 * matrix(32, 32, 0), "last": np.array([-1])}
    model = save_model(tmp_path, graph, weights | {"scales": np.array([1, 1, 2, 1], "f")})
    output, _, report = tuned(model, size * normal(24, 1, 4, 32), fp16=True)
    assert "rescaled" in [each.code for each in report.findings]
    judged = compare(model, output, size * normal(8, 1, 4, 32, seed=1), min_cosine=0.999)
    assert not alarms(judged)


def test_an_fp16_model_is_tuned_as_it_is(tmp_path):
    model, data = networks.resnet(tmp_path, dtype=np.float16), images().astype(np.float16)
    output, _, _ = tuned(model, data)
    assert error(model, output, data) < 0.04
    with pytest.raises(InputError, match="FP16 already"):
        tuned(model, data, target="onnxruntime")


def test_external_weights_fixed_batches_and_classes_as_output(tmp_path):
    graph = """(float[4, 32] x) => (int64[4, 1] y) {
        h = MatMul(x, w)  y = ArgMax<axis=1>(h)
    }"""
    model = save_model(tmp_path, graph, {"w": matrix(32, 16, 0)})
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    output, _, report = tuned(model, normal(30, 32))
    assert "ArgMax" in found(report, "rough-ranking").message
    assert (result(output, normal(4, 32)) == result(model, normal(4, 32))).all()


def test_a_metric_of_ones_own_decides(tmp_path):
    def closeness(expected, actual):
        return 1 - np.abs(expected["y"] - actual["y"]).max()

    model, data = two_branches(tmp_path), normal(32, 8, 32)
    _, recipe, report = tuned(model, data, metric=closeness, min_score=0.8)
    assert found(report, "target-met").subject == "closeness"
    assert "small" in floats(recipe)


def test_the_command_takes_images_and_a_metric_file(tmp_path):
    model = networks.resnet(tmp_path)
    (tmp_path / "images").mkdir()
    for seed in range(8):
        picture(16, 16, seed).save(tmp_path / "images" / f"{seed}.png")
    (tmp_path / "metric.py").write_text("def half(expected, actual):\n    return 0.5\n")
    done = trueport(
        *("int8", "quantize", model, "--data", tmp_path / "images", "--preprocess", "imagenet"),
        *("--metric", f"{tmp_path}/metric.py:half", "--min-score", 0.6, "--effort", "fast"),
        *("-o", tmp_path / "q.onnx", "--json", tmp_path / "report.json"),
        before="sys.modules['torch'] = None",
    )
    assert done.returncode == 1, done.stderr
    first = json.loads((tmp_path / "report.json").read_text())["findings"][0]
    assert (first["code"], first["measures"]["score"]) == ("target-missed", 0.5)
    assert (tmp_path / "q.recipe.yaml").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, "pass one of"),
        ({"ranges": "cache"}, "pass one of"),
        ({"data": None, "ranges": "cache", "fp16": True}, "--fp16: needs --data"),
        ({"data": None, "recipe": "r.yaml", "effort": "fast"}, "a recipe holds every choice"),
        ({"target": "npu"}, "not one of tensorrt, onnxruntime"),
        ({"effort": "most"}, "not one of fast, standard"),
        ({"min_cosine": 99}, "from 0 to 1"),
        ({"min_int8_share": float("nan")}, "from 0 to 1"),
        ({"fp16": True, "target": "onnxruntime"}, "--fp16 is for"),
        ({"min_cosine": 0.9, "metric": "detection"}, "--min-score"),
        ({"metric": "detection"}, "no boxes and scores"),
        ({"metric": "psnr"}, "is not cosine, detection"),
        ({"metric": "absent.py:f"}, "cannot load"),
        ({"metric": lambda expected, actual: 1 / 0}, "it failed"),
        ({"exclude": "*"}, "no layer can be quantized"),
        ({"exclude": "*", "fp16": True}, "use `trueport half`"),
        ({"data": tokens(1)}, "at least two batches"),
        ({"data": tokens(4) * np.float32("nan")}, "NaN"),
    ],
)
def test_bad_input_is_refused_and_nothing_written(tmp_path, options, message):
    model = encoder(tmp_path)
    with pytest.raises(InputError, match=message):
        quantize(model, tmp_path / "out.onnx", **({"data": tokens(4)} | options))
    assert list(tmp_path.iterdir()) == [model]


def test_a_detector_with_one_output_is_recognised_and_an_encoder_is_not(tmp_path):
    graph = """(float[N, 32, 40] x) => (float[N, 7, 40] y) {
        raw = MatMul(w, x)  unit = Sigmoid(raw)  y = Mul(unit, sides)
    }"""
    sides = np.array([[640]] * 4 + [[1]] * 3, np.float32)
    model = save_model(tmp_path, graph, {"w": matrix(32, 7, 0).T, "sides": sides})
    assert found(tuned(model, normal(24, 32, 40))[2], "target-met").subject == "detection score"
    report = tuned(model, normal(24, 32, 40), min_cosine=0.9)[2]
    assert found(report, "target-met").subject == "cosine"
    assert Detector.recognise({"hidden": tokens(1), "other": tokens(1)}) is None


def test_a_gradient_rule_that_fails_is_named_with_its_error(tmp_path):
    graph = "(float[N, 32] x) => (float[N] y) { h = MatMul(x, w)  y = MatMul(h, v) }"
    model = save_model(tmp_path, graph, {"w": matrix(32, 16, 0), "v": normal(16)})
    _, _, report = tuned(model, normal(8, 32), effort="fast")
    assert "no gradient for MatMul (AxisError" in found(report, "rough-ranking").message
