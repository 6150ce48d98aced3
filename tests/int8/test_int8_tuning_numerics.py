"""The parts of tuning: gradients, sampling, rounding, the search and the measures."""

import int8_networks as networks
import numpy as np
import pytest
from int8_support import found, normal, save_model
from int8_tuning_networks import encoder, images, matrix, mobile, result, tokens, tuned

from trueport.int8.tuning import rows
from trueport.int8.tuning.gradients import Backward
from trueport.int8.tuning.optimization.rounding import compensated
from trueport.int8.tuning.search import Search, Trial
from trueport.onnx_graph.fidelity.detection import Detector
from trueport.onnx_graph.fidelity.metrics import find_metric
from trueport.onnx_graph.files import load_model
from trueport.onnx_graph.runner import Runner

CONSTANTS = {
    "g": normal(4),
    "b": normal(4, seed=1),
    "w": normal(6, 2, 3, 3),
    "axes": np.array([2, 3]),
    "picks": np.array([3, 3, 0]),
    "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
    "scales": np.array([1, 1, 2, 2], np.float32),
    "two": np.array(2, np.float32),
}


def assert_gradient(path, data):
    """Against a central difference along the gradient, and along a random direction."""
    model, random = load_model(path), np.random.default_rng(0)
    backward, first, last = Backward(model), model.graph.inputs[0].name, model.graph.outputs[0].name
    names = [value.name for node in model.graph for value in node.outputs]
    parts = Runner(model.clone(), names, "cpu").run({first: data})
    tensors = {name: each for part in parts for name, each in part.items()}
    seed = normal(*tensors[last].shape, seed=9)
    gradient = dict(backward.run(tensors, {last: seed}, random))[first]
    assert not backward.unsupported
    for direction in (gradient, normal(*data.shape, seed=8)):
        unit = direction / np.linalg.norm(direction)
        change = result(path, data + unit / 200) - result(path, data - unit / 200)
        slope = (change.astype(float) * seed).sum() * 100
        assert abs(slope - (gradient * unit).sum()) < 0.02 * np.linalg.norm(gradient)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 2]>(x, w)",
        'y = Conv<group=2, strides=[2, 2], auto_pad="SAME_LOWER">(x, w)',
        "y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(x)",
        "y = InstanceNormalization(x, g, b)",
        "y = LogSoftmax<axis=1>(x)",
        "y = ReduceMax<keepdims=0>(x, axes)",
        "m = ReduceMean(x, axes)  c = Sub(x, m)  s = Pow(c, two)  e = Exp(m)  y = Div(s, e)",
        "a = Erf(x)  h = HardSwish(x)  y = Concat<axis=1>(a, h, x)",
        "y = Gather<axis=1>(x, picks)",
        'y = Pad<mode="reflect">(x, pads)',
        'y = Resize(x, "", scales)',
        "f = Flatten<axis=2>(x)  y = Gemm<transB=1, alpha=0.5>(f, f)",
    ],
)
def test_the_gradient_of_an_operator(tmp_path, body):
    graph = f"(float[1, 4, 6, 6] x) => (float[] y) {{ {body} }}"
    assert_gradient(save_model(tmp_path, graph, CONSTANTS), normal(1, 4, 6, 6, seed=3))


@pytest.mark.parametrize(
    ("network", "data"), [(encoder, tokens), (mobile, images), (networks.resnet, images)]
)
def test_the_gradient_of_a_network(tmp_path, network, data):
    assert_gradient(network(tmp_path), data(1))


def cosines(expected, actual, samples=1):
    return find_metric("cosine", expected[0], samples).judge(expected, actual)


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_a_sample_of_rows_is_unbiased_and_holds_the_outlier(size):
    tensor, gradient = size * normal(500, 8), normal(500, 8, seed=1)
    tensor[77] *= 20
    drawn = [rows.of_tensor(tensor, gradient, 40, np.random.default_rng(n)) for n in range(100)]
    drawn = [rows.Rows.join([each]) for each in drawn]
    peak = pytest.approx(tensor.max(), rel=2**-11, abs=0)
    assert all(len(each.values) == 40 and each.values.max() == peak for each in drawn)
    sums = [each.counts @ np.square(each.values).sum(1) for each in drawn]
    assert np.mean(sums) == pytest.approx(np.square(tensor).sum(), rel=0.04, abs=0)


def test_compensated_rounding_helps_on_new_rows_and_keeps_each_scale():
    mixing = normal(12, 150, seed=1)
    fitted, fresh = (normal(300, 12, seed=n) @ mixing + normal(300, 150, seed=n) for n in (2, 3))
    weights = normal(20, 150)
    weights *= 127 / np.abs(weights).max(1, keepdims=True)
    codes = compensated(weights, fitted)
    assert (np.abs(codes).max(1) == 127).all()
    assert (codes == np.rint(codes)).all()
    ours, nearest = (np.linalg.norm(fresh @ (weights - c).T) for c in (codes, np.rint(weights)))
    assert ours < 0.7 * nearest


@pytest.mark.parametrize("ratio", [0.5, 3, 20])
def test_the_search_corrects_a_wrong_prediction_and_keeps_the_budget(ratio):
    loss = {f"layer{n}": 0.02 / 2**n for n in range(12)}
    cost = dict.fromkeys(loss, 10)

    def judge(floats):
        return Trial(floats, [1 - ratio * sum(loss[name] for name in loss.keys() - floats)])

    fewest = next(n for n in range(12) if judge([*loss][:n]).reaches(0.99))
    assert Search(loss, cost, 120).run(judge, 0.99, 1, 4)[0].floats == [*loss][:fewest]
    assert Search(loss, cost, 15).run(judge, 0.999, 1, 4)[0].floats == ["layer0"]


def detections():
    logits = normal(1, 100, 20) - 5
    logits[..., -1] = 8
    logits[0, :3, 4] = 11
    boxes = np.random.default_rng(0).uniform(0.05, 0.6, (1, 100, 4)).astype(np.float32)
    return {"logits": logits, "boxes": boxes}


def test_the_detection_score_sees_what_the_cosine_misses():
    expected = detections()
    detector = Detector.recognise(expected)
    assert (detector.activation, detector.has_corners) == ("softmax", False)
    moved, lost, invented, faint = (detections() for _ in range(4))
    moved["boxes"][0, :3, :2] += 0.05
    lost["logits"][0, 0, 4] = 5
    invented["logits"][0, 50, 7] = 11
    faint["boxes"][0, 3:] += 0.05
    for harmed in (moved, lost, invented):
        assert cosines([expected], [harmed])[0] > 0.99
        assert detector.agreement(expected, harmed) < 0.9
    reordered = {name: each[:, ::-1] for name, each in expected.items()}
    for harmless in (faint, reordered):
        assert detector.agreement(expected, harmless) == pytest.approx(1, abs=1e-4)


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


def test_one_number_for_each_sample_is_still_judged():
    expected = [{"y": np.array([[100 + n]], np.float32)} for n in range(8)]
    assert np.mean(cosines(expected, expected)) == 1
    assert np.mean(cosines(expected, expected[::-1])) < 0


def test_few_numbers_are_judged_the_same_in_any_batches():
    logits = normal(22, 2) + np.float32([30, -30])
    sides = logits, logits + normal(22, 2, seed=1) / 10
    left, right = (each - logits.mean(0) for each in sides)
    exact = (left * right).sum() / np.linalg.norm(left) / np.linalg.norm(right)
    for size in (1, 8):
        batches = [[{"y": each[n : n + size]} for n in range(0, 22, size)] for each in sides]
        assert np.mean(cosines(*batches, size)) == pytest.approx(exact, abs=1e-6)
        assert find_metric(None, batches[0][0], size).goal == 0.9995
    assert find_metric(None, {"y": normal(1, 2), "z": normal(1, 99)}, 1).goal == 0.995
