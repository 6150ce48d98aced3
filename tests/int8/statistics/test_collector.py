import pytest
from int8_support import calibrated, normal, save_model

from trueport.int8.statistics.collector import find_derivations
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.files import load_model


@pytest.mark.parametrize("method", ["entropy", "minmax", "percentile", "mse"])
@pytest.mark.parametrize("shift", [0, -3, -99])
def test_tensors_that_are_not_counted_get_the_ranges_of_counting_them(tmp_path, method, shift):
    graph = """(float[N, 2500] x) => (float[] y) <float half = {0.5}, float eight = {8}> {
        t = Transpose(x) r = Relu(t) m = Mul(half, r) d = Div(m, eight) again = Relu(d)
        signed = Mul(x, half) inverse = Div(eight, x) y = Neg(again)
    }"""
    model, data = save_model(tmp_path, graph), normal(9, 2500) ** 3 + shift
    assert find_derivations(TensorTable(load_model(model))).keys() == {"r", "m", "d", "signed"}
    counted, _ = calibrated(model, data, method=method, save_statistics=tmp_path / "all.npz")
    assert calibrated(model, data, method=method)[0] == counted
