import math

import pytest
import torch

from trueport.check.sources.generated.formats import open_exercise
from trueport.check.sources.generated.listing import submission_from_text
from trueport.check.sources.generated.sizes import Cost, Resizer, cost

SMALL = Cost(2**17, 2**24)
PROBLEM = """\
import torch
from torch import nn
{sizes}
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}
    def forward(self, x):
        return {result}
def get_inputs():
    return [torch.rand({shape})]
def get_init_inputs():
    return []
"""


@pytest.fixture
def resizer(tmp_path):
    def make(sizes, shape, layer="nn.ReLU()", result="self.layer(x)"):
        source = PROBLEM.format(sizes=sizes, shape=shape, layer=layer, result=result)
        exercise = open_exercise(submission_from_text(source, "x", "a").statement, tmp_path)
        return Resizer(exercise, exercise.workloads[0])

    return make


def test_only_lengths_are_named(resizer):
    layer = "nn.Sequential(*[nn.Conv1d(c, c, k, s, groups=g) for _ in range(deep)])"
    found = resizer("n, c, w, k, s, g, deep, dim = 2, 8, 40, 3, 2, 2, 2, 1", "n, c, w", layer)
    assert found.names == ["n", "c", "w"]
    assert found.reduced(SMALL) is found.own


@pytest.mark.parametrize("n", [4, 2**20])
def test_cost_is_the_same_with_and_without_memory(resizer, n):
    found = resizer(f"n = {n}", "n, 8", "nn.Linear(8, 3, bias=False)", "self.layer(x).relu()")
    assert found.cost(found.own) == Cost(n * 8 + 24 + n * 3 * 2, n * 24)


def test_the_steps_of_a_recurrent_layer_are_counted_and_not_taken(resizer):
    found = resizer("steps = 100_000", "steps, 2, 8", "nn.GRU(8, 8)")
    assert found.cost(found.own).products == 100_000 * 2 * 2 * 8 * 24


def test_reduced_sizes_keep_their_relations(resizer):
    found = resizer("a, b, c, d = 1024, 1024, 3 * 4096, 1001", "a, b, c, d")
    sizes = found.reduced(SMALL)
    assert found.cost(sizes).fits(SMALL)
    assert sizes["a"] == sizes["b"] < sizes["c"]
    assert (sizes["c"] % sizes["a"], sizes["d"] % 2) == (0, 1)
    assert found.reduced(SMALL, keep=["c"])["c"] == 3 * 4096


def test_what_the_reference_needs_is_kept(resizer):
    found = resizer("n, c = 4096, 3 * 4096", "n, c", "nn.GroupNorm(6, c)")
    sizes = found.reduced(SMALL)
    assert found.cost(sizes).fits(SMALL)
    others = found.others(sizes, 9)
    assert all(each["c"] % 6 == 0 for each in [sizes, *others])
    assert any(each["c"] != sizes["c"] for each in others)


def test_a_fixed_network_reduces_what_it_can(resizer):
    found = resizer("n, w = 64, 4096", "n, w", "nn.Linear(4096, 4096)")
    assert found.reduced(SMALL) == {"n": 2, "w": 4096}


@pytest.mark.parametrize("result", ["x[x > 0.5].sum()", "x * x.max().item()"])
def test_a_reference_that_needs_values(resizer, result):
    found = resizer("n = 2**32", "n", result=result)
    assert found.cost(found.own).elements >= 2**32
    assert 2**13 <= found.reduced(SMALL)["n"] <= 2**16


def test_a_long_loop_is_estimated(resizer, monkeypatch):
    monkeypatch.setattr(cost, "MOST_OPERATORS", 50)
    found = resizer("n = 10_000", "n", result="[x[at] + 1 for at in range(n)]")
    assert not found.cost(found.own).fits(SMALL)
    assert found.reduced(SMALL)["n"] < 25


def test_others_find_brittle_answers(resizer):
    found = resizer("a = b = 64", "a, b")
    state = torch.get_rng_state()
    first, *rest = others = found.others(found.own, 20)
    assert math.prod(first.values()) % 2
    assert first["a"] != first["b"]
    assert {"a": 64, "b": 65} in rest
    assert {"a": 1, "b": 64} in rest
    assert len({tuple(each.values()) for each in [found.own, *others]}) == len(others) + 1
    assert found.others(found.own, 2) == others[:2]
    assert torch.equal(state, torch.get_rng_state())


def test_the_last_axis_of_a_weight_may_be_a_length(resizer):
    found = resizer("most = 4096", "2", "nn.Parameter(torch.ones(1, 1, most, most))", "x + 1")
    assert found.reduced(SMALL)["most"] == 256
