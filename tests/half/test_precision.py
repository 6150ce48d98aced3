"""What fits the range, but needs more digits than the type has."""

import numpy as np
import pytest
from half_support import FLOAT, WEIGHTS, X, floats, halved, normal, rows

COUNT = """size = Shape<start = 1, end = 2>(x)  length = Squeeze(size)
    steps = Range(first, length, step)  column = Unsqueeze(steps, last)
    at = Cast<to = 1>(column)"""
INTEGERS = {"first": np.array(0), "step": np.array(1), "last": np.array([-1])}


def sequence(body):
    return f"(float[N, T, 16] x) => (float[N, T, 16] y) {{ h = MatMul(x, u) {body} }}"


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_angles_hold_at_lengths_that_were_not_measured(tmp_path, dtype):
    graph = sequence(
        f"{COUNT} angle = Mul(at, rates) c = Cos(angle) r = Mul(h, c) y = MatMul(r, v)"
    )
    weights = WEIGHTS | INTEGERS | floats(rates=0.7 ** np.arange(16))
    result = halved(tmp_path, graph, weights, normal(8, 5, 16), dtype=dtype)
    assert result.error(x=normal(2, 5000, 16)) < (2e-3 if dtype == "fp16" else 2e-2)
    assert "angle is a position" in result.told("fp32-tensor")


def test_so_do_distances(tmp_path):
    body = "end = ReduceMax(at) d = Sub(at, end) e = Exp(d) r = Mul(h, e) y = MatMul(r, v)"
    result = halved(tmp_path, sequence(COUNT + body), WEIGHTS | INTEGERS, normal(8, 5, 16))
    assert result.error(x=normal(2, 5000, 16)) < 2e-3


def test_a_sum_has_room_for_more_terms(tmp_path):
    graph = """(float[N, T, 16] x, int64[N, T, 1] mask) => (float[N, 16] y) {
        h = MatMul(x, u)  on = Cast<to = 1>(mask)  kept = Mul(h, on)
        sum = ReduceSum<keepdims = 0>(kept, axis)  count = ReduceSum<keepdims = 0>(on, axis)
        mean = Div(sum, count)  y = MatMul(mean, v) }"""
    data = {"x": 1000 * normal(8, 4, 16), "mask": np.ones((8, 4, 1), np.int64)}
    result = halved(tmp_path, graph, WEIGHTS | {"axis": np.array([1])}, data)
    longer = np.repeat(data["x"][:, :1], 40, axis=1)
    assert result.error(x=longer, mask=np.ones((8, 40, 1))) < 3e-3


def test_an_index_that_is_computed_from_the_data(tmp_path):
    graph = rows("""h = MatMul(x, u)  a = Abs(x)  s = Mul(a, many)  index = Cast<to = 7>(s)
        e = Gather(table, index)  y = Add(h, e)""")
    result = halved(tmp_path, graph, WEIGHTS | floats(many=1000, table=normal(8000)), X)
    assert result.error() < 2e-3


def test_a_running_sum(tmp_path):
    graph = sequence("s = CumSum(h, step)  y = MatMul(s, v)")
    result = halved(tmp_path, graph, WEIGHTS | INTEGERS, normal(8, 5, 16))
    assert result.type_of("s") == FLOAT
    assert "s is a running sum" in result.told("fp32-tensor")


def cancelling(folder, **options):
    graph = rows(
        "h = MatMul(x, u)  high = Add(h, level)  low = Sub(high, level) y = MatMul(low, v)"
    )
    return halved(folder, graph, WEIGHTS | floats(level=1000), X, **options)


def test_a_small_difference_of_large_values_is_found_and_repaired(tmp_path):
    result = cancelling(tmp_path)
    assert result.error() < 2e-3
    assert "rounding high changes" in result.told("fp32-tensor")
    assert result.found("target-met")
    assert result.measure("narrow_share") == 1


def offset(folder, level, **options):
    """The second product takes away a level that the first has added."""
    weights = {"u": WEIGHTS["u"] + level * normal(16, 1), "v": WEIGHTS["v"] - WEIGHTS["v"].mean(0)}
    return halved(folder, rows("h = MatMul(x, u)  y = MatMul(h, v)"), weights, X, **options)


def test_a_small_loss_is_not_worth_most_layers_unless_it_is_asked_for(tmp_path):
    usual = offset(tmp_path, 30)
    assert [each.severity for each in usual.found("target-missed")] == ["warning"]
    assert usual.measure("narrow_share") == 1
    asked = offset(tmp_path, 30, min_cosine=0.9999)
    assert asked.found("target-met")
    assert asked.error() < 1e-2


def test_a_ruinous_loss_is(tmp_path):
    result = offset(tmp_path, 1000)
    assert result.found("target-met")
    assert result.error() < 1e-2


def test_a_frozen_batch_norm_is_folded_into_its_convolution(tmp_path):
    graph = """(float[N, 2, 8] x) => (float[N, 4, 6] y) {
        c = Conv(x, w)  m = Mul(c, gain)  n = Add(m, bias)  y = Relu(n) }"""
    weights = {"w": normal(4, 2, 3), "gain": normal(4, 1, seed=1), "bias": normal(4, 1, seed=2)}
    result = halved(tmp_path, graph, weights, normal(16, 2, 8))
    assert [node.op_type for node in result.model.graph.node] == ["Cast", "Conv", "Relu", "Cast"]
    assert result.error() < 2e-3
    for name in ("c", "w", "gain"):
        kept = halved(tmp_path, graph, weights, normal(16, 2, 8), exclude=name)
        assert kept.measure("narrow_share") == 0
