import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from int8_support import batch_lists, measured

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(batch_lists)
def test_the_logarithmic_histogram_counts_as_numpy_does(batches):
    tensor, everything = measured(*batches), np.concatenate(batches)
    expected, _ = np.histogram(np.abs(everything).astype(float), tensor.logarithmic.edges)
    assert np.array_equal(tensor.logarithmic.counts, expected)
    assert (tensor.lowest, tensor.highest) == (everything.min(), everything.max())


@quick
@given(batch_lists, st.randoms())
def test_no_order_or_sharding_changes_the_counts(batches, random):
    whole = measured(np.concatenate(batches))
    random.shuffle(batches)
    cut = random.randint(0, len(batches))
    merged = measured(*batches[:cut])
    merged.merge(measured(*batches[cut:]))
    assert merged.logarithmic.first == whole.logarithmic.first
    assert np.array_equal(merged.logarithmic.counts, whole.logarithmic.counts)
    assert (merged.lowest, merged.highest) == (whole.lowest, whole.highest)


@quick
@given(batch_lists)
def test_the_doubling_histogram_follows_its_definition(batches):
    top, expected = 0.0, np.zeros(2048, int)
    for batch in batches:
        magnitudes = np.abs(batch).astype(float)
        top = top or magnitudes.max()
        while magnitudes.max() > top:
            top, expected = 2 * top, np.pad(expected[::2] + expected[1::2], (0, 1024))
        np.add.at(expected, np.minimum(magnitudes // ((top or 1) / 2048), 2047).astype(int), 1)
    histogram = measured(*batches).doubling
    assert histogram.top == top
    assert np.array_equal(histogram.counts, expected)


def test_a_value_on_an_edge_goes_in_the_upper_bin():
    for top in range(1, 200):
        counts = measured(np.arange(2049, dtype=np.float32) * top).doubling.counts
        assert counts.tolist() == [1] * 2047 + [2]
