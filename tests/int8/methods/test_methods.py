import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from int8_support import batch_lists, calibrated, measured, normal, save_model, shared

from trueport.int8 import read_ranges
from trueport.int8.methods import METHODS, find_method
from trueport.int8.methods.entropy import least_divergent

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def bits(amax):
    return int(np.float32(amax / 127).view(np.int32))


def plain_search(histogram):
    """The divergence search, written as it is defined."""
    counts = np.concatenate([histogram[1:2], histogram[1:]]).astype(float)
    best, least = len(counts), math.inf
    for kept in range(128, len(counts) + 1):
        p, level = counts[:kept].copy(), np.arange(kept) * 128 // kept
        p[-1] += counts[kept:].sum()
        used = p > 0
        q = np.bincount(level, counts[:kept])[level[used]] / np.bincount(level, used)[level[used]]
        if used.sum() > 1 and q.all():
            p, q = p[used] / p.sum(), q / q.sum()
            if (cost := (p * np.log(p / q)).sum()) <= least + 1e-12:
                best, least = kept, min(cost, least)
    return best


def squared_error(values, amax):
    step = amax / 127
    return np.mean((np.clip(np.rint(values / step), -127, 127) * step - values) ** 2, dtype=float)


DISTRIBUTIONS = {
    "normal": lambda random: random.standard_normal(200_000),
    "relu": lambda random: np.maximum(random.standard_normal(200_000) - 0.5, 0),
    "laplace": lambda random: random.laplace(size=200_000),
    "heavy": lambda random: random.standard_t(4, 200_000),
    "uniform": lambda random: random.uniform(-3, 3, 200_000),
}


@pytest.fixture(params=DISTRIBUTIONS)
def values(request):
    return DISTRIBUTIONS[request.param](np.random.default_rng(0)).astype(np.float32)


@quick
@given(batch_lists, st.sampled_from([*METHODS]))
def test_every_method_gives_a_usable_range_for_any_finite_values(batches, method):
    tensor = measured(*batches, np.float32([1e-30]))
    assert (
        0 < METHODS[method].choose(tensor) <= tensor.peak * (2.001 if method == "tensorrt" else 1)
    )


@pytest.mark.parametrize("count", [3, 60, 3000, 200_000])
def test_the_fast_search_equals_the_plain_one(values, count):
    histogram = measured(values[: count // 3], values[count // 3 : count] * 1.5).doubling.counts
    assert least_divergent(histogram) == plain_search(histogram)


@pytest.mark.parametrize(
    ("constant", "scale"), [(1, 0x3C010A14), (2, 0x3C810A14), (255, 0x4000890A)]
)
def test_an_unclipped_tensor_gets_the_scale_seen_in_real_caches(constant, scale):
    assert bits(METHODS["tensorrt"].choose(measured(np.float32([constant])))) == scale


def test_tensorrt_depends_on_the_first_batch():
    small, large = np.float32([0.75]), np.float32([1.0])
    choose = METHODS["tensorrt"].choose
    assert choose(measured(small, large)) == 2048.5 / 2048 * 1.5
    assert choose(measured(large, small)) == 2048.5 / 2048


def test_mse_is_as_good_as_trying_every_range(values):
    best = min(squared_error(values, amax) for amax in np.linspace(0.1, 1, 90) * abs(values).max())
    assert squared_error(values, METHODS["mse"].choose(measured(values))) < best * 1.02


@pytest.mark.parametrize("percent", [90, 99.9, 99.99, 100])
def test_percentile_agrees_with_numpy_beside_a_huge_outlier(values, percent):
    values[0] = -1e6
    expected = np.percentile(np.abs(values), percent, method="inverted_cdf")
    chosen = find_method("percentile", percent).choose(measured(values))
    assert expected <= chosen <= expected * (1 + 1 / 256)


def test_percentile_keeps_the_few_values_of_a_sparse_tensor():
    assert find_method("percentile", 99).choose(measured(np.float32([0] * 999 + [5]))) == 5


def test_entropy_is_near_a_search_on_a_two_pass_histogram(values):
    peak = np.abs(values).max()
    exact = (plain_search(np.histogram(np.abs(values), 2048, (0, peak))[0]) + 0.5) * peak / 2048
    assert METHODS["entropy"].choose(measured(values)) == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("method", ["entropy", "minmax", "percentile", "mse"])
def test_the_cache_is_the_same_for_any_order_and_batch(tmp_path, method):
    model = save_model(tmp_path, "(float[N, 99] x) => (float y) { r = Relu(x) y = Mul(r, x) }")
    data = normal(60, 99) * np.geomspace(0.01, 50, 60, dtype=np.float32)[:, None]
    expected, _ = calibrated(model, data, method=method)
    assert calibrated(model, data[::-1], method=method, batch=7, jobs=3)[0] == expected


@pytest.mark.shared
def test_lenet_gets_the_scales_that_tensorrt_wrote(tmp_path):
    folder = shared("data/ranges/lenet")
    (tmp_path / "model.onnx").symlink_to(folder / "lenet.onnx")
    ranges, _ = calibrated(
        tmp_path / "model.onnx", folder, preprocess="unit", method="tensorrt", batch=50
    )
    expected = read_ranges(folder / "trt7202_entropy2.cache")
    assert len(expected) == 9
    assert {name: ranges[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.shared
def test_five_tensors_get_the_scales_that_tensorrt_wrote(tmp_path):
    model = save_model(tmp_path, "(float[] x) => (float[] y) { y = Neg(x) }")
    with np.load(shared("data/ranges/tensorrt_vectors.npz")) as vectors:
        assert len(vectors) == 5
        for key, tensor in vectors.items():
            ranges, _ = calibrated(model, tensor, method="tensorrt")
            assert abs(bits(ranges["x"]) - int(key[-8:], 16)) <= 1
