import itertools
import threading

import numpy as np
import onnx
import pytest
from int8_support import (
    DOUBLE,
    calibrated,
    found,
    normal,
    parse_model,
    picture,
    save_model,
    save_rfdetr,
    shared,
)
from onnx.reference import ReferenceEvaluator

from trueport.errors import InputError
from trueport.int8 import calibrate, read_ranges
from trueport.onnx_graph import runner

NETWORK = """(float[N, 3, 8, 8] x) => (float[N, 5] y) {
    [conv] c = Conv <pads = [1, 1, 1, 1]> (x, kernel, offset)
    r = Relu(c)
    skip = Add(r, c)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (skip)
    size = Shape <end = 1> (p)
    rest = Constant <value_ints = [-1]> ()
    shape = Concat <axis = 0> (size, rest)
    f = Reshape(p, shape)
    half = Constant <value = float {0.5}> ()
    h = Mul(f, half)
    turned = Transpose(matrix)
    m = MatMul(h, turned)
    [dense] g = Gemm(m, weight, bias)
    [soft] y = Softmax(g)
}"""
WEIGHTS = {
    "kernel": normal(16, 3, 3, 3) / 5,
    "offset": normal(16) - 2,
    "matrix": normal(300, 256) / 9,
    "weight": normal(300, 5) / 9,
    "bias": normal(5),
}
IMAGES = normal(12, 3, 8, 8)


@pytest.fixture
def network(tmp_path):
    return save_model(tmp_path, NETWORK, WEIGHTS)


@pytest.fixture(params=[1, 3, 50])
def any_segments(request, monkeypatch):
    monkeypatch.setattr(runner, "NODES_IN_SEGMENT", request.param)


def peak(values):
    return pytest.approx(float(np.abs(values).max()), rel=1e-5)


def alarm_codes(report):
    return [finding.code for finding in report.findings if finding.severity != "note"]


@pytest.mark.usefixtures("any_segments")
def test_every_float_tensor_and_constant_has_its_peak(network):
    truth = ReferenceEvaluator(str(network)).run(None, {"x": IMAGES}, intermediate=True)
    expected = {name: truth[name] for name in ("x", "c", "r", "skip", "p", "f", "h", "m", "g", "y")}
    expected |= {f"{name}_output": truth[name] for name in ("half", "matrix", "weight", "bias")}
    expected |= {"turned": truth["matrix"], "soft_output": truth["y"]}
    expected["dense_output"] = truth["m"] @ truth["weight"]
    ranges, report = calibrated(network, IMAGES, method="minmax", batch=5)
    assert ranges == {name: peak(values) for name, values in expected.items()}
    assert report.summary == {"passed": len(expected), "failed": 0, "skipped": 0}
    assert not alarm_codes(report)


def test_only_tensorrt_clips_constants_and_lets_pooling_inherit(network):
    ranges, _ = calibrated(network, IMAGES, method="tensorrt")
    assert ranges["skip"] == ranges["p"] == ranges["f"]
    assert ranges["r"] != ranges["c"]
    assert ranges["matrix_output"] < np.abs(WEIGHTS["matrix"]).max()
    ranges, _ = calibrated(network, IMAGES, method="percentile", percentile=90)
    assert ranges["skip"] != ranges["p"] == ranges["f"]
    assert ranges["matrix_output"] == ranges["turned"] == peak(WEIGHTS["matrix"])


@pytest.mark.usefixtures("any_segments")
def test_threads_do_not_change_a_method_that_depends_on_order(network):
    growing = normal(40, 3, 8, 8) * np.geomspace(0.1, 30, 40).reshape(-1, 1, 1, 1)
    expected, _ = calibrated(network, growing, method="tensorrt", jobs=1)
    assert calibrated(network, growing, method="tensorrt", jobs=8)[0] == expected
    assert calibrated(network, growing[::-1], method="tensorrt")[0] != expected


def test_excluded_tensors_are_left_out(network):
    everything, _ = calibrated(network, IMAGES)
    ranges, report = calibrated(network, IMAGES, exclude=["p", "bias", "[gy]"])
    left_out = {"p", "bias_output", "g", "dense_output", "y", "soft_output"}
    assert ranges == {name: amax for name, amax in everything.items() if name not in left_out}
    assert {each.subject for each in report.results if each.status == "skipped"} == left_out


def test_a_name_with_brackets_is_excluded_as_it_stands(tmp_path):
    model = save_model(tmp_path, '(float[N] x) => (float[N] y) { "[xy]" = Neg(x) y = Abs("[xy]") }')
    assert list(calibrated(model, normal(3), exclude="[xy]")[0]) == ["x", "y"]


def test_filling_a_fixed_batch_changes_no_range(tmp_path):
    data, options = normal(7, 4), {"method": "percentile", "percentile": 60}
    expected, _ = calibrated(save_model(tmp_path), data, **options)
    ranges, report = calibrated(save_model(tmp_path, DOUBLE.replace("N", "6")), data, **options)
    assert ranges == expected
    assert "5 samples" in found(report, "filled-batch").message
    assert "fed 7 samples" in found(report, "input-range").message


def test_a_text_model_with_a_mask_and_varying_lengths(tmp_path):
    graph = """(int64[N, T] ids, bool[N, T] mask) => (float[N, T] y) {
        scores = Gather(table, ids)
        masked = Where(mask, scores, floor)
        y = Softmax(masked)
    }"""
    data = [{"ids": [[0, 1, 2]], "mask": [[1, 1, 0]]}, {"ids": [[3, 1]], "mask": [[1, 1]]}]
    weights = {"table": np.float32([1, -2, 3, 4]), "floor": np.float32(-np.inf)}
    ranges, report = calibrated(save_model(tmp_path, graph, weights), data, method="minmax")
    assert list(ranges) == ["table_output", "scores", "y"]
    assert ranges["scores"] == peak(4)
    assert report.exit_status == 0
    assert found(report, "non-finite").severity == "warning"
    assert "fed 2 samples, from 0 to 3" in [each.message for each in report.findings]

    weights["floor"] = np.finfo(np.float32).min
    ranges, report = calibrated(save_model(tmp_path, graph, weights), data, method="minmax")
    assert ranges["masked"] == peak(weights["floor"])
    assert found(report, "extreme-range").subject == "masked"


@pytest.mark.usefixtures("any_segments")
def test_an_fp16_model(tmp_path, network):
    expected, _ = calibrated(network, IMAGES, method="minmax")
    halves = {name: weight.astype(np.float16) for name, weight in WEIGHTS.items()}
    graph = NETWORK.replace("float[", "float16[").replace("float {0.5}", "float16 {14336}")
    ranges, _ = calibrated(save_model(tmp_path, graph, halves), IMAGES, method="minmax")
    assert ranges == pytest.approx(expected, rel=5e-3)


def test_external_weights(tmp_path, network, monkeypatch):
    expected, _ = calibrated(network, IMAGES)
    onnx.save(onnx.load(network), network, save_as_external_data=True, location="weights.bin")
    assert calibrated(network, IMAGES)[0] == expected
    monkeypatch.chdir(tmp_path)
    assert calibrated(network.relative_to(tmp_path), IMAGES)[0] == expected
    with pytest.raises(InputError, match="is an input"):
        calibrate(network, IMAGES, "weights.bin")
    (tmp_path / "weights.bin").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"weight|load the model"):
        calibrated(network, IMAGES)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        calibrated(network, IMAGES)


def test_an_old_export_with_weights_among_its_inputs_and_stale_shapes(tmp_path):
    graph = """(float[N, 4] x, float[4] w) => (float[1, 4] y) <float[1, 9] a>
        { a = Mul(x, w) y = Neg(a) }"""
    model = parse_model(graph, {"w": np.float32([2] * 4)})
    model.ir_version, model.opset_import[0].version = 3, 7
    nodes = list(model.graph.node)[::-1]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, tmp_path / "old.onnx")
    ranges, _ = calibrated(tmp_path / "old.onnx", normal(6, 4), method="minmax", batch=3)
    assert ranges["y"] == peak(2 * normal(6, 4))


@pytest.mark.usefixtures("any_segments")
def test_branches_loops_functions_and_sequences(tmp_path):
    graph = """(float[1, 4] x) => (float[1, 4] y) {
        outer = Abs(x)
        parts = SequenceConstruct(outer, x)
        total = ReduceSum <keepdims = 0> (x)
        positive = Greater(total, zero)
        [choice] picked = If(positive) <
            then_branch = yes () => (float[1, 4] product) { product = MatMul(outer, matrix) },
            else_branch = no () => (float[1, 4] same) { same = SequenceAt(parts, one) }
        >
        [again] looped = Loop(two, , picked) <body = step (int64 i, bool go, float[1, 4] v)
            => (bool on, float[1, 4] next) { on = Identity(go) next = Add(v, outer) }>
        [call] y = local.Twice(looped)
    }"""
    function = '<domain: "local", opset_import: ["" : 18]> Twice (a) => (b) { b = Add(a, a) }'
    weights = {"matrix": 3 * np.eye(4, dtype=np.float32), "zero": np.float32(0)}
    weights |= {"one": np.int64(1), "two": np.int64(2)}
    model = save_model(tmp_path, graph, weights, function)
    ranges, report = calibrated(model, np.float32([[1, 2, 0, 0], [-9, 0, 0, 0]]), method="minmax")
    assert [ranges[name] for name in ("picked", "looped", "y")] == pytest.approx([9, 10, 20])
    inner = {each.subject: each for each in report.findings if each.code == "inner-tensors"}
    assert {name: each.severity for name, each in inner.items()} == {
        "choice": "warning",
        "again": "note",
        "call": "note",
    }
    assert "product, same; it holds 1 MatMul" in inner["choice"].message


LOGARITHM = "(float[N, 4] x) => (float[N, 4] y) { a = Neg(x) b = Log(x) c = Add(a, b) y = Neg(c) }"


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    ("value", "what", "tensor"), [(np.nan, "NaN", "x"), (-1, "NaN", "b"), (0, "infinity", "b")]
)
def test_nan_and_infinity_are_traced(tmp_path, batch, value, what, tensor):
    data = np.ones((20, 4), np.float32)
    data[[6, 9], 2] = value
    np.save(tmp_path / "data.npy", data)
    model, saved = save_model(tmp_path, LOGARITHM), tmp_path / "saved"
    ranges, report = calibrated(model, tmp_path, batch=batch, jobs=4, save_statistics=saved)
    finding = found(report, "non-finite")
    assert (ranges, saved.exists(), report.exit_status) == (None, False, 1)
    assert finding.subject == tensor
    assert finding.message.startswith(what)
    assert "data.npy, sample 6;" in finding.message


def test_a_fault_ends_the_run_and_exclusion_lifts_it(tmp_path):
    model, zeros = save_model(tmp_path, LOGARITHM), np.float32([[0, 1, 1, 1]])
    assert calibrated(model, itertools.repeat(zeros))[1].exit_status == 1
    ranges, report = calibrated(model, zeros, exclude=["b", "c", "y"])
    assert (list(ranges), alarm_codes(report)) == (["x", "a"], [])


def test_a_hidden_nan_is_a_fault_unless_the_model_tests_for_it(tmp_path):
    hidden = "(float[N, 4] x) => (int64[N, 1] y) { r = Sqrt(x) y = ArgMax <axis = 1> (r) }"
    tested = "(float[N, 4] x) => (float[N, 4] y) { r = Sqrt(x) n = IsNaN(r) y = Where(n, x, r) }"
    assert calibrated(save_model(tmp_path, hidden), normal(5, 4))[1].exit_status == 1
    ranges, report = calibrated(save_model(tmp_path, tested), normal(5, 4))
    assert (list(ranges), report.exit_status) == (["x", "y"], 0)


@pytest.mark.parametrize("method", ["mse", "tensorrt"])
def test_an_all_zero_tensor_is_reported_but_a_zero_bias_is_not(tmp_path, method):
    graph = "(float[N, 4] x) => (float[N, 4] y) { a = Add(x, bias) y = Relu(a) }"
    model = save_model(tmp_path, graph, {"bias": np.zeros(4, np.float32)})
    ranges, report = calibrated(model, -np.abs(normal(5, 4)), method=method)
    assert ranges["y"] == ranges["bias_output"] == 0
    assert (found(report, "all-zero").subject, found(report, "all-zero").count) == ("y", 1)


def test_blank_data_and_a_clipped_softmax_are_reported(tmp_path):
    model = save_model(tmp_path, "(float[N, 200] x) => (float[N, 200] y) { y = Softmax(x) }")
    assert alarm_codes(calibrated(model, np.ones((3, 200)))[1]) == ["constant-input"]
    assert alarm_codes(calibrated(model, 2 * normal(500, 200), method="entropy")[1]) == [
        "clipped-softmax"
    ]
    assert not alarm_codes(calibrated(model, 2 * normal(500, 200))[1])


def test_unreadable_images_are_named_and_counted(tmp_path, network):
    (folder := tmp_path / "images").mkdir()
    for seed in range(3):
        picture(seed=seed).save(folder / f"{seed}.png")
    (folder / "bad.jpg").write_text("404")
    steps = []
    _, report = calibrated(
        network, folder, preprocess="unit", progress=lambda *at: steps.append(at)
    )
    assert found(report, "unreadable-image").message.startswith("skipped 1 of 4 images: ")
    assert found(report, "unreadable-image").subject.endswith("bad.jpg")
    assert found(report, "input-range").message.startswith("fed 3 samples, from 0 to 1 (RGB")
    assert (steps[0], steps[-1]) == ((1, 4), (3, 4))
    with pytest.raises(InputError, match="is an input"):
        calibrate(network, folder, folder / "0.png", preprocess="unit")


def test_a_failing_sample_is_named_and_no_thread_is_left(tmp_path):
    graph = "(int64[N] ids) => (float[N] y) { y = GatherElements(table, ids) }"
    model, threads = save_model(tmp_path, graph, {"table": normal(9)}), threading.active_count()
    with pytest.raises(InputError, match=r"sample 9: ONNX Runtime cannot run .* GatherElements"):
        calibrated(model, np.array([*range(10), *range(9)]), jobs=4)
    assert threading.active_count() == threads


def test_ctrl_c_leaves_the_old_cache(tmp_path):
    def interrupted():
        yield from normal(9, 4)
        raise KeyboardInterrupt

    (tmp_path / "cache").write_text("old")
    assert calibrate(save_model(tmp_path), interrupted(), tmp_path / "cache").exit_status == 130
    assert (tmp_path / "cache").read_text() == "old"


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (DOUBLE, {"method": "kl"}, "--method: 'kl' is not one of"),
        (DOUBLE, {"percentile": 99}, "needs --method percentile"),
        (DOUBLE, {"method": "percentile", "percentile": 0.999}, "from 50 to 100"),
        (DOUBLE, {"batch": 0}, "--batch: must be more than 0"),
        (DOUBLE, {"exclude": ["z*"]}, "no tensor of the cache matches"),
        (DOUBLE, {"exclude": ["*"]}, "no float tensor is left"),
        (DOUBLE, {"provider": "abacus"}, "has .*cpu.*, but not 'abacus'"),
        (DOUBLE, {"to": "aimet", "tensorrt_version": "8.6"}, "has no such version"),
        (DOUBLE.replace("N", "1"), {"batch": 8}, "fixed batch of 1"),
        (DOUBLE.replace("Add", "local.Plugin"), {}, "cannot load the model: .*Plugin"),
        (DOUBLE.replace("Add", "QuantizeLinear"), {}, "already quantized"),
        (DOUBLE.replace("(x, x)", "(x, lost)"), {}, "lost"),
    ],
)
def test_what_cannot_be_used(tmp_path, graph, options, cause):
    with pytest.raises(InputError, match=cause):
        calibrated(save_model(tmp_path, graph), normal(3, 4), **options)
    assert not (tmp_path / "out.cache").exists()


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"PK\x03\x04 a checkpoint"])
def test_a_file_that_is_no_model(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match="not an ONNX model"):
        calibrated(tmp_path / "model.onnx", normal(3, 4))


@pytest.mark.shared
def test_the_names_of_a_real_cache_are_covered(tmp_path):
    ranges, _ = calibrated(save_rfdetr(tmp_path), [picture(64, 64)], preprocess="imagenet")
    real = read_ranges(shared("data/ranges/rfdetr.cache.md"))
    named = [name for name in real if "ONNXTRT_" not in name and "expanded_const" not in name]
    assert len(named) > 1250
    absent_from_the_graph = ["/Split_output_0", "_v_2394_output"]
    assert [name for name in named if name not in ranges] == absent_from_the_graph
