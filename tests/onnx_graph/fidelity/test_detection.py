"""Where a detector's boxes and scores are, and the detection score."""

import numpy as np
import pytest
from int8_support import normal

from trueport.onnx_graph.fidelity.detection import Detector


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
        for name, array in expected.items():
            lengths = np.linalg.norm(array) * np.linalg.norm(harmed[name])
            assert (array * harmed[name]).sum() / lengths > 0.99
        assert detector.agreement(expected, harmed) < 0.9
    reordered = {name: each[:, ::-1] for name, each in expected.items()}
    for harmless in (faint, reordered):
        assert detector.agreement(expected, harmless) == pytest.approx(1, abs=1e-4)
    assert (detector.matches(expected, lost), detector.matches(expected, faint)) == ((2, 3), (3, 3))


def test_the_scores_are_told_from_other_outputs_by_name():
    outputs = {"last_hidden_state": normal(1, 100, 32), **detections()}
    assert Detector.recognise(outputs).scores == "logits"
    del outputs["boxes"]
    assert Detector.recognise(outputs | {"logits": normal(1, 100, 4)}) is None


def test_boxes_from_0_to_1_beside_scores_count_only_if_asked_for():
    table = {"y": np.random.default_rng(0).random((1, 12, 50), np.float32)}
    assert Detector.recognise(table) is None
    assert Detector.recognise(table, is_asked=True).is_transposed
