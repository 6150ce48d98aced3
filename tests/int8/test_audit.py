import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from int8_networks import detector, resnet, transformer
from int8_support import (
    alarms,
    calibrated,
    found,
    normal,
    picture,
    run,
    save_model,
    save_rfdetr,
    shared,
    write_cache,
)

from trueport.errors import InputError
from trueport.int8 import Preprocess, audit, lint, quantize, read_ranges

PICTURES = [picture(16, 16, seed) for seed in range(8)]
TOKENS = normal(16, 12, 16)


def layered(**changes):
    """The cache of a sound model with six blocks."""
    ranges = {"images": 2.64}
    for n in range(6):
        block = {"norm/LayerNormalization": 8, "attn/MatMul": 60, "attn/Softmax": 1, "fc/Gemm": 9}
        block |= {"fc/Reshape": 9, "Add": 4}
        for name, amax in block.items():
            amax *= (1 + n / 10) * changes.get(f"{name.split('/')[-1]}{n}", 1)
            ranges[f"/blocks.{n}/{name}_output_0"] = 1 if "Softmax" in name else amax
    return ranges


@pytest.fixture
def audited(tmp_path):
    def go(ranges, *arguments, header="TRT-100300-EntropyCalibration2", **options):
        return audit(write_cache(tmp_path / "cache", ranges, header), *arguments, **options)

    return go


def test_a_sound_cache_raises_no_alarm(audited):
    harmless = {"fc.bias_output": 0, "/c/Conv expanded_const_filter": 127, "mask.bias_output": 3e38}
    report = audited(layered() | harmless | {"ONNXTRT_Broadcast_7_output": 0, "boxes": 1.0})
    assert (alarms(report), report.exit_status) == ([], 0)


@pytest.mark.parametrize(
    ("name", "amax", "code", "severity"),
    [
        ("images", 0, "zero-scale", "error"),
        ("/blocks.2/fc/Gemm_output_0", 0, "zero-scale", "error"),
        ("/Sub_output_0", 0, "zero-scale", "warning"),
        ("/blocks.2/fc/Gemm_output_0", np.inf, "infinite-scale", "error"),
        ("/Log_output_0", np.inf, "infinite-scale", "warning"),
        ("/blocks.2/fc/Gemm_output_0", 1e20, "absurd-scale", "error"),
        ("/blocks.2/fc/Gemm_output_0", 1e-34, "absurd-scale", "error"),
        ("/blocks.2/attn/Softmax_output_0", 0.0627, "clipped-softmax", "warning"),
        ("/blocks.2/attn/MatMul_output_0", 600, "outlier-range", "warning"),
        ("/blocks.0/Add_output_0", 200, "outlier-range", "warning"),
        ("/blocks.2/Add_output_0", 0.1, "outlier-range", "warning"),
        ("/blocks.2/extra/Conv_output_0", 2000, "outlier-range", "warning"),
        ("boxes", 7.5, "coarse-output", "warning"),
        ("output0", 640, "coarse-output", "warning"),
        ("table.weight_output", 1e5, "fp16-overflow", "warning"),
        ("images", 1.0082973, "noise-calibration", "warning"),
    ],
)
def test_one_fault_is_one_finding(audited, name, amax, code, severity):
    ranges = layered() | {name: amax}
    ranges["/blocks.2/fc/Reshape_output_0"] = ranges["/blocks.2/fc/Gemm_output_0"]
    report = audited(ranges)
    assert alarms(report) == [(code, name)]
    assert found(report, code).severity == severity


@pytest.mark.parametrize("seed", range(3))
def test_inheritors_fold_into_their_source_in_any_order(audited, seed):
    ranges = layered(Gemm3=100, Reshape3=100, Add3=220) | {"/blocks.3/fc/Gemm_output": 1169}
    report = audited(dict(random.Random(seed).sample(list(ranges.items()), len(ranges))))
    assert len(alarms(report)) == 1
    named = {"/blocks.3/fc/Gemm_output_0", "/blocks.3/Add_output_0"}
    assert found(report, "outlier-range").measures.keys() == named
    blamed = {each.subject for each in report.results if 0 in each.findings}
    assert blamed == {*named, "/blocks.3/fc/Reshape_output_0", "/blocks.3/fc/Gemm_output"}


def test_names_with_no_structure_are_held_against_their_neighbours(audited):
    ranges = {str(300 + n): 3 + n % 5 for n in range(30)}
    assert alarms(audited(ranges)) == []
    assert alarms(audited(ranges | {"315": 200})) == [("outlier-range", "315")]
    assert ("fp16-overflow", "315") in alarms(audited(ranges | {"315": 4e4}))
    assert alarms(audited({"a": 1e-5, "b": 1})) == [("fp16-underflow", "a")]


def test_an_input_that_cannot_be_found_is_not_passed_in_silence(audited):
    report = audited({"/Conv_output_0": 1, "left": 255}, preprocess="unit")
    assert "not checked" in found(report, "input-range").message


def test_minmax_clips_no_softmax(audited):
    assert alarms(audited({"data": 1, "prob": 0.3})) == [("clipped-softmax", "prob")]
    assert alarms(audited({"data": 1, "prob": 0.3}, header="TRT-8601-MinMaxCalibration")) == []


@pytest.mark.parametrize(
    ("amax", "preprocess", "is_wrong"),
    [
        (1.000244, "imagenet", True),
        (2.6406, "imagenet", False),
        (2.2, "imagenet", False),
        (2.6406, "yolo", True),
        (255.06, "unit", True),
        (1.000244, "raw", True),
        (1.000244, Preprocess("unit", mean=[0.5], std=[0.5]), False),
        (151.04, Preprocess("raw", mean=[104, 117, 123], bgr=True), False),
    ],
)
def test_the_input_range_against_the_preprocessing(audited, amax, preprocess, is_wrong):
    report = audited(layered() | {"images": amax}, preprocess=preprocess)
    assert alarms(report) == [("wrong-preprocessing", "images")] * is_wrong


NAMES = st.lists(st.sampled_from([*"/._012", "Softmax", "Reshape", "_output", "boxes", "input"]))


@given(st.dictionaries(NAMES.map(lambda n: "a" + "".join(n)), st.floats(0, width=32), min_size=1))
def test_any_cache_gives_a_report_that_is_valid_json(tmp_path_factory, ranges):
    folder = tmp_path_factory.getbasetemp()
    report = audit(write_cache(folder / "any.cache", ranges), preprocess="imagenet")
    report.write_json(folder / "any.json")
    assert len(report.results) == len(ranges)
    assert not any(word in (folder / "any.json").read_text() for word in ("Infinity", ": NaN"))


@pytest.mark.parametrize("method", ["mse", "minmax", "tensorrt"])
def test_a_models_own_cache_raises_no_alarm(tmp_path, method):
    model = resnet(tmp_path)
    calibrated(model, PICTURES, preprocess="unit", method=method)
    assert alarms(audit(tmp_path / "out.cache", model, preprocess="unit")) == []
    model = transformer(tmp_path)
    calibrated(model, TOKENS, method=method)
    assert "stale-cache" not in dict(alarms(audit(tmp_path / "out.cache", model)))


def test_planted_a_missing_division_by_255(tmp_path):
    model, cache = resnet(tmp_path), tmp_path / "out.cache"
    calibrated(model, PICTURES, preprocess="raw")
    assert "raw pixels, with no / 255" in found(audit(cache), "input-range").message
    assert alarms(audit(cache, preprocess="unit"))[0] == ("wrong-preprocessing", "images")
    report = audit(cache, model, PICTURES, preprocess="unit")
    assert alarms(report)[0] == ("wrong-preprocessing", "images")
    assert found(report, "coarse-tensor").count > 5


@pytest.mark.parametrize("method", ["mse", "tensorrt"])
def test_planted_an_export_that_shifts_the_names(tmp_path, method):
    calibrated(transformer(tmp_path), TOKENS, method=method)
    report = audit(tmp_path / "out.cache", transformer(tmp_path, first=101))
    assert report.exit_status == 1
    assert "5 of 5 constants differ" in found(report, "stale-cache").message
    assert "the names have shifted" in found(report, "stale-cache").message


def test_planted_boxes_and_scores_in_one_tensor(tmp_path):
    model, cache = detector(tmp_path), tmp_path / "out.cache"
    calibrated(model, PICTURES, preprocess="yolo")
    assert alarms(audit(cache)) == [("coarse-output", "output0")]
    report = audit(cache, model)
    assert alarms(report) == [("vanishing-input", "output0")]
    assert "chances" in found(report, "vanishing-input").message


def test_a_clipped_constant_fits_its_model_and_a_retrained_one_does_not(tmp_path):
    graph = "(float[N, 9999] x) => (float[] y) { y = Add(x, w) }"
    content = normal(9999) ** 3
    model = save_model(tmp_path, graph, {"w": content})
    ranges, _ = calibrated(model, normal(2, 9999), method="tensorrt")
    assert ranges["w_output"] < 0.9 * np.abs(content).max()
    assert alarms(audit(tmp_path / "out.cache", model)) == []
    save_model(tmp_path, graph, {"w": content * 1.01})
    assert alarms(audit(tmp_path / "out.cache", model)) == [("stale-cache", "w_output")]


def test_a_cache_of_another_model_or_with_shifted_activations(tmp_path, audited):
    assert found(audited(layered(), resnet(tmp_path)), "stale-cache").severity == "error"
    graph = "(float[N, 4] x) => (float[] d) { b = Sigmoid(x) c = Exp(b) d = Transpose(c) }"
    report = audited({"x": 5, "b": 5, "c": 1, "d": 2.7}, save_model(tmp_path, graph))
    assert "a Sigmoid with range 5" in found(report, "stale-cache").message


def test_internal_names_missing_scales_and_vanishing_constants(tmp_path, audited):
    graph = """(float[N, 4] x) => (float[] y) {
        d = Div(x, divisor) m = Mul(d, gain) [fc] g = Gemm(m, w) y = Softmax(g)
    }"""
    weights = {"divisor": np.float32([1, 1, 2, 300]), "gain": np.float32([1e-3, 1e-3, 1e-3, 1])}
    model = save_model(tmp_path, graph, weights | {"w": np.eye(4, dtype=np.float32)})
    ranges = {"x": 3, "d": 3, "g": 3, "y": 1, "divisor_output": 300, "gain_output": 1}
    ranges |= {"fc_output": 3, "ONNXTRT_Broadcast_output": 1, "ONNXTRT_ShapeShuffle_3_output": 1}
    report = audited(ranges | {"g copy": 3, "gone": 1}, model)
    assert alarms(report) == [
        ("rounds-to-zero", "divisor_output"),
        ("rounds-to-zero", "gain_output"),
        ("missing-scale", "m"),
    ]
    assert report.findings[0].message.startswith("1 of the 3 distinct values")
    assert found(report, "resolved-names").message.startswith("resolved 9 of 10 names")
    assert [each.subject for each in report.results if each.status == "skipped"] == ["gone"]


@pytest.mark.parametrize(
    ("amax", "codes"), [(0.8, ["clipped-tensor"]), (8, []), (120, ["coarse-tensor"])]
)
def test_the_noise_on_data_is_that_of_really_rounding(tmp_path, audited, amax, codes):
    model = save_model(tmp_path, "(float[N, 999] x) => (float[] a) { a = Add(x, x) }")
    x = normal(50, 999)
    report = audited({"x": 4, "a": amax}, model, x)
    exact, step = 2 * x, amax / 127
    error = np.clip(np.rint(exact / step), -127, 127) * step - exact
    decibels = 10 * np.log10(np.sum(exact**2) / np.sum(error**2))
    assert found(report, "signal-to-noise").measures["a"] == pytest.approx(decibels, abs=0.3)
    share = found(report, "clipped-share").measures["a"]
    assert share == pytest.approx(np.mean(np.abs(exact) > amax + step / 2), abs=0.002)
    assert [code for code, _ in alarms(report)] == codes


def test_data_clears_a_softmax_that_is_small_by_nature(tmp_path, audited):
    model = save_model(tmp_path, "(float[N, 999] x) => (float[] p) { p = Softmax(x) }")
    ranges, _ = calibrated(model, normal(9, 999))
    assert alarms(audited(ranges, model)) == [("clipped-softmax", "p")]
    assert alarms(audited(ranges, model, normal(9, 999))) == []
    with pytest.raises(InputError, match="needs --model"):
        audited(ranges, None, normal(9, 999))


@pytest.mark.shared
def test_a_users_detection_transformer():
    cache = shared("data/ranges/rfdetr.cache.md")
    report = audit(cache)
    told = "\n".join(f"{each.subject}: {each.message}" for each in report.findings)
    for fact in [
        "images: the input has range 1.00",
        "ImageNet normalisation gives 2.64",
        "16 softmax outputs clipped to 0.07 to 0.25",
        "layers.0/self_attn/Gemm_output_0: range 1,054 against 10.6 to 16.6",
        "stages.0.0/cv1/conv/Conv_output_0: range 580",
        "layer.3/attention/attention/MatMul_output_0: range 313 against 18.9 to 68",
        "boxes: range 7.52, so one step is 6% of the image",
    ]:
        assert fact in told
    assert len(report.findings) <= 8
    ranges = read_ranges(cache)
    alarmed = [r.subject for r in report.results if r.findings and r.subject != "images"]
    assert not {round(ranges[name], 6) for name in alarmed} & {127, 1.000244}


@pytest.mark.shared
def test_that_cache_with_its_graph_and_its_forced_quantization(tmp_path):
    cache, model = shared("data/ranges/rfdetr.cache.md"), save_rfdetr(tmp_path)
    report = audit(cache, model)
    assert "resolved 1,269 of 1,271 names" in found(report, "resolved-names").message
    assert "weights are not the cache's" in found(report, "stale-cache").message
    assert found(report, "rounds-to-zero").message.startswith("25 of the 64")
    report = quantize(model, tmp_path / "q.onnx", ranges=cache, force=True)
    assert len(report.results) == 140
    assert all(each.status == "passed" or each.findings for each in report.results)
    assert alarms(lint(tmp_path / "q.onnx")) == []
    assert all(
        np.isfinite(y).all() for y in run(tmp_path / "q.onnx", images=normal(1, 3, 576, 576))
    )


@pytest.mark.shared
def test_public_caches_get_no_error_and_mlperfs_no_warning():
    caches = sorted(shared("data/ranges/public").glob("*.cache"))
    assert len(caches) == 23
    for cache in caches:
        report = audit(cache)
        assert report.exit_status == 0
        assert not ("inference_results" in cache.name and alarms(report))
