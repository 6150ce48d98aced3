"""Each named standard, just inside and just outside its limits."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import case, examine, tensor

from trueport.errors import InputError

changes = []


def changed_copy(x):
    return changes[-1](x.clone())


def judge(standard, change, dtype="fp32", values=(1, 2), reference=None):
    changes.append(change)
    written = case("torch.clone", tensor([1000], dtype, values), standard={"acc": standard})
    return examine(written, changed_copy, reference, probes=("values",))


def scaled(factor, count=1000):
    def change(x):
        x[:count] *= factor
        return x

    return change


OLDER = {"single_bm": {"type": "high_precision"}}


@pytest.mark.parametrize(
    ("standard", "inside", "outside"),
    [
        ("single_bm", scaled(1 + 2**-14), scaled(1 + 2**-12)),
        ("single_bm", scaled(1 + 9 * 2**-13, 1), scaled(1 + 11 * 2**-13, 1)),
        ({"single_bm": {"fp32_thd": "2**-5"}}, scaled(1 + 2**-6), scaled(1 + 2**-4)),
        (OLDER, scaled(1 + 2**-15, 1), scaled(1 + 2**-13, 1)),
        ({"single_bm": {"type": "high_performance"}}, scaled(1 + 2**-12, 1), scaled(1 + 2**-12)),
        ("mixed_tolerance_bm", scaled(1.004, 10), scaled(1.004, 11)),
        ("mixed_tolerance_bm", scaled(1.004, 1), scaled(1.02, 1)),
        ({"mixed_tolerance_bm": {"fp32_rtol": 0.005}}, scaled(1.004), scaled(1.006)),
        ("cv_fused_double_benchmark", scaled(1 + 2**-11, 1), scaled(1 + 2**-10, 1)),
        ("equal", scaled(1), scaled(1 + 2**-22, 1)),
        ("md5", scaled(1), scaled(1 + 2**-22, 1)),
    ],
)
def test_limits(standard, inside, outside):
    assert not judge(standard, inside).codes("error")
    assert judge(standard, outside).codes("error") == {"wrong-values"}


def test_only_md5_sees_the_sign_of_zero():
    assert not judge("equal", torch.neg, values=0).codes("error")
    assert judge("md5", torch.neg, values=0).codes("error")


def test_atk_lets_int8_differ_by_one():
    assert not judge("single_bm", lambda x: x + 1, "int8").codes("error")
    assert judge("single_bm", lambda x: x + 2, "int8").codes("error")
    assert judge("default", lambda x: x + 1, "int8").codes("error")


def with_a_nan(x):
    return x.index_fill(0, torch.tensor([7]), math.nan)


@pytest.mark.parametrize(
    "standard",
    ["default", "single_bm", OLDER, "mixed_tolerance_bm", "cv_fused_double_benchmark", "equal"],
)
def test_a_nan_in_the_reference_passes_nothing_unread(standard):
    def codes(change):
        return judge(standard, change, reference=with_a_nan).codes("error")

    assert not codes(with_a_nan)
    assert codes(lambda x: with_a_nan(x) * 2) == codes(lambda x: x) == {"wrong-values"}


def test_an_unknown_formula_is_replaced_and_said_so():
    seen = judge("random_bm", scaled(1.001))
    assert "random_bm" in seen.the("standard-replaced").message
    assert seen.codes("error") == {"wrong-values"}


def test_a_bad_option_is_named():
    with pytest.raises(InputError, match=r"standard\.acc\.single_bm\.fp32_thd: 'exit\(\)'"):
        judge({"single_bm": {"fp32_thd": "exit()"}}, scaled(1))


@given(st.sampled_from(["fp16", "bf16", "fp32", "fp64"]), st.integers(-8, 8), st.integers(0, 999))
def test_the_default_at_any_scale_passes_a_last_place_and_fails_one_bad_element(dtype, power, at):
    def spoil(x):
        x[at] *= 1 + 40 * torch.finfo(x.dtype).eps
        return x

    values = 2.0**power, 2.0 ** (power + 1)
    assert not judge("default", lambda x: x.nextafter(2 * x), dtype, values).codes()
    assert judge("default", spoil, dtype, values).the("wrong-values").index == (at,)
