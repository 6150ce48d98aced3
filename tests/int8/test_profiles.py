"""What the INT8 commands keep for the pictures of their reports."""

import json
import sys

import numpy as np
import pytest
from int8_networks import encoder, tokens
from int8_support import calibrated, normal, save_model, write_cache

from trueport.int8 import audit, compare, diff, quantize
from trueport.int8.tuning.recipe import read_recipe
from trueport.report import Report

CHAIN = "(float[N, 64] x) => (float[N, 64] y) { h = MatMul(x, w)  y = Relu(h) }"


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path, CHAIN, {"w": normal(64, 64)})


def by_name(report):
    return {each.name: each for each in report.profile.tensors}


@pytest.mark.parametrize("method", ["percentile", "tensorrt"])
def test_a_histogram_is_that_of_the_data(model, method):
    data = normal(500, 64)
    options = {"percentile": 99.0} if method == "percentile" else {}
    ranges, report = calibrated(model, data, method=method, **options)
    seen, magnitudes = by_name(report)["x"], np.abs(data)
    assert (seen.range, seen.peak) == pytest.approx((ranges["x"], magnitudes.max()))
    exact, _ = np.histogram(magnitudes, 64, (0, seen.peak))
    assert sum(seen.histogram.counts) == data.size
    assert np.abs(np.cumsum(seen.histogram.counts) - np.cumsum(exact)).max() < 0.003 * data.size
    beyond = (magnitudes > seen.range * (1 + 1 / 254)).mean()
    assert seen.histogram.clipped == pytest.approx(beyond, rel=0.1, abs=1e-4)


@pytest.mark.parametrize(("method", "scale"), [("minmax", 1), ("mse", 0)])
def test_there_is_no_histogram_where_nothing_was_counted(model, method, scale):
    _, report = calibrated(model, scale * normal(8, 64), method=method)
    assert by_name(report)["x"].peak is not None
    assert by_name(report)["x"].histogram is None


def test_an_audit_takes_the_order_from_a_model_and_histograms_from_data(model, tmp_path):
    cache = write_cache(tmp_path / "c.cache", {"y": 30, "x": 1, "h": 30, "w_output": 4})
    alone, full = audit(cache), audit(cache, model, normal(50, 64))
    assert (alone.profile.order, *by_name(alone)) == ("file", "y", "x", "h", "w_output")
    assert (full.profile.order, *by_name(full)) == ("model", "x", "w_output", "h", "y")
    assert by_name(full)["w_output"].kind == "constant"
    assert by_name(full)["x"].histogram.clipped == pytest.approx(0.32, abs=0.02)


def test_a_diff_has_both_ranges_and_stays_json(tmp_path):
    old = write_cache(tmp_path / "old.cache", {"a": 127, "b": 127, "gone": 1})
    new = write_cache(tmp_path / "new.cache", {"a": 254, "b": np.inf})
    report = diff(old, new)
    pairs = [(each.earlier_range, each.range) for each in report.profile.tensors]
    assert pairs == [(127, 254), (127, sys.float_info.max)]
    report.write_json(path := tmp_path / "r.json")
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert Report.read_json(path) == report


def test_a_comparison_has_the_noise_in_running_order(model, tmp_path):
    cache = write_cache(tmp_path / "c.cache", {"x": 4, "h": 30, "y": 30})
    assert [*by_name(quantize(model, tmp_path / "q.onnx", ranges=cache))] == ["x", "h", "y"]
    report = compare(model, tmp_path / "q.onnx", normal(50, 64))
    assert [*by_name(report)] == ["x", "h", "y"]
    assert by_name(report)["x"].snr_db == pytest.approx(10 * np.log10(12 / (4 / 127) ** 2), abs=1)


def test_a_tuned_model_has_each_layers_sensitivity(tmp_path):
    model, output = encoder(tmp_path), tmp_path / "out.onnx"
    report = quantize(model, output, data=tokens(), effort="fast", min_cosine=0.99999)
    recipe, _ = read_recipe(output.with_suffix(".recipe.yaml"))
    layers = report.profile.layers
    assert [each.sensitivity for each in layers] == [e.sensitivity for e in recipe.layers.values()]
    floats = {each.subject for each in report.results if each.status == "skipped"}
    assert floats
    assert {each.name for each in layers if each.precision == "float"} == floats
