import json

import numpy as np
import pytest
from int8_support import SAMPLES, calibrated, found, normal, picture, save_model

from trueport.errors import InputError
from trueport.int8 import calibrate, read_ranges
from trueport.int8.methods import METHODS

GRAPH = "(float[N, 500] x) => (float[N, 500] y) { a = Mul(x, w) r = Relu(a) y = Exp(r) }"
DATA = normal(30, 500) * np.linspace(0.01, 2, 30, dtype=np.float32)[:, None]


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path, GRAPH, {"w": normal(500)})


def saved(model, data, name, **options):
    assert calibrate(model, data, save_statistics=model.with_name(name), **options).exit_status == 0
    return model.with_name(name)


@pytest.mark.parametrize("method", METHODS)
def test_another_method_needs_no_second_pass(model, method):
    statistics = saved(model, DATA, "all", method="minmax")
    expected, _ = calibrated(model, DATA, method=method)
    assert calibrated(model, None, statistics=statistics, method=method)[0] == expected


@pytest.mark.parametrize("method", ["entropy", "minmax", "percentile", "mse"])
def test_shards_merge_to_the_same_cache(model, method):
    shards = [saved(model, part, f"{n}") for n, part in enumerate(np.split(DATA, [3, 20]))]
    expected, _ = calibrated(model, DATA, method=method)
    ranges, report = calibrated(model, None, statistics=shards[::-1], method=method)
    assert list(ranges.items()) == list(expected.items())
    assert "fed 30 samples" in found(report, "input-range").message
    merged = saved(model, None, "merged", statistics=shards[1:])
    assert calibrated(model, DATA[:3], statistics=merged, method=method)[0] == expected


def test_what_must_not_be_merged(tmp_path, model):
    shards = [saved(model, DATA[:9], "a"), saved(model, DATA[9:], "b")]
    for statistics in (shards, saved(model, None, "merged", statistics=shards)):
        with pytest.raises(InputError, match="depends on the order"):
            calibrated(model, None, statistics=statistics, method="tensorrt")
    with pytest.raises(InputError, match="named twice"):
        calibrated(model, None, statistics=[shards[0]] * 2)
    with pytest.raises(InputError, match="another model"):
        calibrated(save_model(tmp_path, GRAPH, {"w": -normal(500)}), None, statistics=shards)

    model = save_model(tmp_path, "(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) { y = Neg(x) }")
    raw = saved(model, [picture()], "raw", preprocess="raw")
    with pytest.raises(InputError, match="preprocessed as"):
        calibrated(model, [picture()], statistics=raw, preprocess="unit")


def test_an_excluded_fault_is_not_forgotten(model):
    statistics = saved(model, DATA * 100, "overflow", exclude="y")
    assert calibrated(model, None, statistics=statistics)[1].exit_status == 1


def test_damaged_and_newer_files_are_refused(tmp_path, model):
    statistics = saved(model, DATA, "all")
    with np.load(statistics) as archive:
        members = dict(archive)
    index = json.loads(members["index"].tobytes())

    def with_index(**changes):
        return {"index": np.frombuffer(json.dumps(index | changes).encode(), np.uint8)}

    renamed = {f"{name}2": entry for name, entry in index["tensors"].items()}
    for change, cause in [
        (with_index(format=2), "format 2 need a newer"),
        (with_index(samples="many"), "damaged"),
        (with_index(tensors=renamed), "other tensors"),
        ({"logarithmic": members["logarithmic"][:, :9]}, "damaged"),
        ({"index": np.array([{}])}, "damaged"),
    ]:
        np.savez(tmp_path / "changed.npz", **members | change)
        with pytest.raises(InputError, match=cause):
            calibrated(model, None, statistics=[statistics, tmp_path / "changed.npz"])
    statistics.write_bytes(statistics.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        calibrated(model, None, statistics=statistics)


@pytest.mark.parametrize(
    ("options", "amax"),
    [
        ({"method": "minmax"}, 8),
        ({"method": "percentile", "percentile": 50}, 4 + 1 / 64),
        ({"method": "tensorrt"}, 8 * 2048.5 / 2048),
    ],
)
def test_statistics_of_format_1_still_open(tmp_path, options, amax):
    """The sample is y = x + x, measured on the rows 1 2 3 4 and -5 -6 -7 -8."""
    statistics, cache = SAMPLES / "statistics-1.npz", tmp_path / "cache"
    calibrate(SAMPLES / "double.onnx", output=cache, statistics=statistics, **options)
    assert read_ranges(cache) == pytest.approx({"x": amax, "y": 2 * amax})
