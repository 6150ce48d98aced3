"""The cosine and the detection score."""

import numpy as np
import pytest
from int8_support import normal
from trueport.onnx_graph.fidelity.metrics import find_metric

from trueport.onnx_graph.fidelity.detection import Detector


def cosines(expected, actual, samples=1):
    return find_metric("cosine", expected[0], samples).judge(expected, actual)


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
