import numpy as np
from int8_support import normal

from trueport.int8.tuning.optimization.rounding import compensated


def test_compensated_rounding_helps_on_new_rows_and_keeps_each_scale():
    mixing = normal(12, 150, seed=1)
    fitted, fresh = (normal(300, 12, seed=n) @ mixing + normal(300, 150, seed=n) for n in (2, 3))
    weights = normal(20, 150)
    weights *= 127 / np.abs(weights).max(1, keepdims=True)
    codes = compensated(weights, fitted)
    assert (np.abs(codes).max(1) == 127).all()
    assert (codes == np.rint(codes)).all()
    ours, nearest = (np.linalg.norm(fresh @ (weights - c).T) for c in (codes, np.rint(weights)))
    assert ours < 0.7 * nearest
