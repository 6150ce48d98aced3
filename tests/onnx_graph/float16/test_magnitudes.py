import numpy as np
import pytest
from half_support import normal

from trueport.onnx_graph.float16.magnitudes import Magnitudes


def test_what_no_type_changes_is_left_out():
    found = Magnitudes.of(np.array([0, -np.inf, np.nan, -8, 2], np.float32))
    assert (found.peak, found.least) == (8, 2)
    assert Magnitudes.of(np.zeros(3, np.float32)) == Magnitudes.of(normal(0)) == Magnitudes()


def test_the_extremes_of_a_divisor_are_exact():
    tensor = np.ones(100_000, np.float32)
    tensor[[5, 6]] = 1e-9, -1e9
    found = Magnitudes.of(tensor, is_divisor=True)
    assert (found.least, found.bulk, found.peak) == pytest.approx((1e-9, 1, 1e9))


def test_batches_add_up():
    batches = [normal(5000, scale=3, seed=seed) for seed in range(8)]
    total = sum(map(Magnitudes.of, batches), Magnitudes())
    assert total.peak == np.abs(batches).max()
    assert (total.typical, total.bulk) == pytest.approx((3, 3 * 1.645), rel=0.05)
