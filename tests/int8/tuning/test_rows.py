import numpy as np
import pytest
from int8_support import normal

from trueport.int8.tuning import rows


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
