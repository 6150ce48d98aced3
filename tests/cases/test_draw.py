import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import attr, case, tensor

from trueport.cases.draw import draw_tensor, torch_dtype
from trueport.cases.model import Case
from trueport.cases.ranges import parse_numbers
from trueport.check.sources.case.arguments import CaseArguments
from trueport.tensors.dtypes import TENSOR_DTYPES
from trueport.tensors.host import generator

INTEGERS = [name for name in TENSOR_DTYPES if "int" in name]


def draw(dtype, spelled, count=2000):
    return draw_tensor((count,), torch_dtype(dtype), parse_numbers(spelled), generator(0))


@given(st.sampled_from(INTEGERS), st.lists(st.integers(-(2**70), 2**70), min_size=2, max_size=2))
def test_integers_stay_in_the_range_and_the_dtype(dtype, ends):
    limits = torch.iinfo(torch_dtype(dtype))
    low, high = (min(max(end, limits.min), limits.max) for end in sorted(ends))
    values = draw(dtype, ends).tolist()
    assert low <= min(values) <= max(values) <= high
    assert max(values) - min(values) >= 0.9 * (high - low)


@given(st.sampled_from(["fp16", "bf16", "fp32", "fp64"]), st.floats(-1e4, 0), st.floats(1, 1e300))
def test_floats_stay_in_the_range_and_finite(dtype, low, high):
    values = draw(dtype, [low, high]).double()
    assert values.isfinite().all()
    assert low <= values.min() < values.max() <= high


@pytest.mark.parametrize("dtype", ["fp8e4m3", "bf16", "int8"])
def test_an_open_end_is_never_drawn(dtype):
    values = draw(dtype, "(0, 3)", 20_000).double()
    assert 0 < values.min() < values.max() < 3


def test_both_ends_of_an_integer_range_are_drawn_evenly():
    assert draw("int32", [-1, 2], 40_000).add(1).bincount().tolist() == pytest.approx(
        [1e4] * 4, 0.04
    )


def test_a_normal_distribution():
    values = draw("fp32", {"name": "nd", "mean": [5, 5], "std": [2, 2]}, 40_000)
    assert (float(values.mean()), float(values.std())) == pytest.approx((5, 2), 0.02)


def test_special_values():
    assert draw("fp16", "nan").isnan().all()
    assert (draw("bf16", ["-inf"]) == -math.inf).all()
    assert (draw("int8", "inf") == 127).all()


def test_inputs_depend_on_the_case_and_the_seed_alone():
    written = case("f", tensor([50]), tensor([50]), attr(0.0) | {"range_values": [0, 1]})

    def drawn(number, seed):
        torch.rand(1)
        arguments = CaseArguments(Case.model_validate(written | {"id": number}), seed)
        return [each.tolist() for each in arguments.draw(0)], arguments.call[2]

    assert drawn(1, 0) == drawn(1, 0)
    assert drawn(2, 0) != drawn(1, 0) != drawn(1, 1)
    first, second = drawn(1, 0)[0]
    assert first != second
