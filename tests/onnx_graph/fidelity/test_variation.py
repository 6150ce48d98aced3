"""The streamed centred cosine, against its definition."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from int8_support import normal

from trueport.onnx_graph.fidelity.figure import Tally
from trueport.onnx_graph.fidelity.variation import Variation


def cosine(left, right):
    return (left * right).sum() / np.linalg.norm(left) / np.linalg.norm(right)


def streamed(batches, are_logits=False):
    variation = Variation()
    for expected, actual in batches:
        variation.add(expected, actual)
    return variation.parts(are_logits, has_chances=False)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    shape=st.lists(st.integers(2, 5), min_size=1, max_size=3),
    size=st.integers(1, 12),
    offset=st.sampled_from([0, 1, -100, 3000]),
    noise=st.sampled_from([0, 0.01, 1]),
    seed=st.integers(0, 99),
)
def test_it_is_the_cosine_about_the_mean_in_any_batches(shape, size, offset, noise, seed):
    expected = normal(11, *shape, seed=seed) + offset * normal(*shape, seed=seed + 1)
    actual = expected + noise * normal(11, *shape, seed=seed + 2)
    batches = [(expected[n : n + size], actual[n : n + size]) for n in range(0, 11, size)]
    whole, *others = streamed(batches, are_logits=True)
    left, right = (each - np.float64(expected).mean(0) for each in (expected, actual))
    assert whole.cosine == pytest.approx(cosine(left, right), abs=1e-6)
    assert whole.gain == pytest.approx(np.linalg.norm(right) / np.linalg.norm(left), abs=1e-6)
    if len(shape) == 1 and others[0].channels is None:
        level_free = (each - each.mean(1, keepdims=True) for each in (left, right))
        assert others[0].cosine == pytest.approx(cosine(*level_free), abs=1e-6)


def test_where_sizes_vary_each_channel_has_one_mean():
    maps = [normal(1, 3, 4 + n % 3, 6, seed=n) + 500 * normal(3, 1, 1) for n in range(9)]
    pairs = [(each, each + normal(*each.shape, seed=99) / 2) for each in maps]
    left, right = (np.concatenate(side, 2, dtype=np.float64) for side in zip(*pairs, strict=True))
    mean = left.mean(2, keepdims=True)
    assert streamed(pairs)[0].cosine == pytest.approx(cosine(left - mean, right - mean))


def test_ranks_may_differ_too():
    pairs = [(each, each) for each in (normal(1, 4), normal(1, 3, 4), normal(1, 2, 5, 4))]
    assert streamed(pairs)[0].cosine == pytest.approx(1)


@pytest.mark.parametrize(
    ("scales", "title"),
    [
        ([600] * 4 + [1] * 80, "in channels 4 to 83"),
        ([100] * 63 + [1], "in channel 63"),
        ([625, 125, 25, 5, 1], "in channel 4"),
        ([100, 1] * 20, "in 20 channels that have a scale of their own"),
    ],
)
def test_small_channels_are_judged_by_themselves(scales, title):
    expected = normal(200, len(scales)) * np.float32(scales)
    parts = streamed([(expected, np.where(np.equal(scales, 1), 0, expected))])
    worst = min(parts, key=lambda part: part.cosine)
    assert (worst.title, parts[0].cosine > 0.999, worst.cosine < 0.3) == (title, True, True)


def test_a_few_faint_features_are_no_part():
    expected = normal(50, 128)
    expected[:, [17, 90]] /= 1000
    assert [part.channels for part in streamed([(expected, expected.round(2))])] == [None]


def test_two_samples_may_be_close_in_a_channel_by_chance():
    expected = normal(2, 8)
    expected[1, 3] = expected[0, 3] + 0.01
    assert [part.channels for part in streamed([(expected, expected.round(2))])] == [None]


def test_a_huge_constant_does_not_make_its_neighbour_look_still():
    expected = normal(50, 2) * np.float32([0, 1e-3]) + np.float32([1e5, 0])
    assert [part.title for part in streamed([(expected, expected)])] == ["in channel 1"]


def test_its_memory_does_not_grow():
    variation, sizes = Variation(), []
    for seed in range(250):
        variation.add(normal(1, 8, seed=seed), normal(1, 8))
        sizes.append(len(pickle.dumps(variation)))
    assert sizes[-1] <= sizes[1] + 8


def test_a_tally_has_the_standard_error_of_a_mean():
    tally, values = Tally(), np.float64(normal(30))
    for value in values:
        tally.add(value, 1)
    figure = tally.figure("mean")
    expected = values.mean(), values.std(ddof=1) / np.sqrt(30)
    assert (figure.value, figure.standard_error) == pytest.approx(expected)
