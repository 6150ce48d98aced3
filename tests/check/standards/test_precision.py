"""A stated precision excuses rounding and nothing else, and a finding names the one that would."""

import math
import sys

import pytest
import torch
from judging import findings, rejection
from kernels import accelerated
from kernels.accelerated import BF16, FP16, IMITATIONS, attention, normal, product, total

from trueport.errors import InputError


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("each", [each for each in IMITATIONS if each.precision], ids=str)
def test_the_finding_names_the_precision_to_state(each):
    message, name = rejection(each.kernel, each.reference, each.example()).message, each.precision
    assert f'precision="{name}" (--precision {name})' in message


def rms_norm(x, weight, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def one_row_late(a, b):
    return (a @ b).index_copy(0, torch.tensor([5]), a[[4]] @ b)


MATRICES, LONG = normal((20, 96), (96, 24)), normal((8, 2048), (2048, 8))
FAULTS = {
    "a dropped term": (lambda a, b: a[:, :-1] @ b[:-1], product, MATRICES),
    "a dropped term of many": (lambda a, b: a[:, :-1] @ b[:-1], product, LONG),
    "a wrong scale": (lambda a, b: 1.25 * a @ b, product, LONG),
    "a row from its neighbour": (one_row_late, product, MATRICES),
    "a wrong eps": (
        lambda x, weight: rms_norm(x, weight, 1e-5),
        rms_norm,
        lambda: [torch.randn(12, 128) * 0.002, torch.randn(128)],
    ),
    "a dropped key": (
        lambda q, k, v: attention(q, k[:-1], v[:-1]),
        attention,
        normal((16, 16), (9, 16), (9, 16)),
    ),
}


@pytest.mark.parametrize("precision", [None, "fp32", "tf32", "fp16", "bf16", "fp8"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_logic_fails_at_any_precision_and_is_not_put_down_to_one(fault, precision):
    kernel, reference, example = FAULTS[fault]
    found = rejection(kernel, reference, example(), precision)
    assert "precision" not in found.message
    assert found.excess > (1 if precision == "fp8" else 2.5)


def test_sums_that_feed_sums_are_not_one_long_sum():
    def too_sharp(q, k, v):
        return attention(q * 1.1, k, v)

    assert rejection(too_sharp, attention, normal(*[(64, 32)] * 3)(), "bf16")


@pytest.mark.parametrize(("factor", "precision"), [(1.01, "fp16"), (1.05, "bf16"), (1.25, "fp8")])
def test_the_least_wrong_factor_that_a_precision_shows(factor, precision):
    assert rejection(lambda a, b: factor * a @ b, product, MATRICES(), precision)


@pytest.mark.parametrize("shape", [(4096,), (3, 4096), (64, 4096)])
@pytest.mark.parametrize("draw", [torch.randn, torch.rand])
def test_a_narrow_total_has_to_be_stated(shape, draw):
    call = accelerated.sum_with_a_narrow_total, total, [draw(shape).to(BF16)]
    assert rejection(*call)
    assert not rejection(*call, "bf16")


def test_a_total_that_stalls_fails_but_proves_no_other_fault():
    call = accelerated.sum_with_a_narrow_total, total, [torch.rand(2, 16384).to(BF16)]
    assert rejection(*call).excess > 3
    assert 1 < rejection(*call, "bf16").excess <= 3


def in_dtype(dtype):
    return lambda a, b: (a.to(dtype).float() @ b.to(dtype).float()).to(dtype).to(a.dtype)


@pytest.mark.parametrize(
    ("narrow", "name", "wide"),
    [(torch.float32, "fp32", torch.float64), (FP16, "fp16", torch.float32), (BF16, "bf16", FP16)],
)
def test_wider_arguments_raise_no_demands(narrow, name, wide):
    args = normal((20, 96), (96, 24), dtype=wide)()
    assert rejection(in_dtype(narrow), product, args)
    assert not rejection(in_dtype(narrow), product, args, name)


@pytest.mark.parametrize("scale", [1e-5, 300, 1e5])
def test_fp16_may_leave_its_range(scale):
    assert not rejection(in_dtype(FP16), product, [each * scale for each in MATRICES()], "fp16")


@pytest.mark.parametrize(
    "spoil", [lambda y: y[:-1], torch.Tensor.double, lambda y: y / 0, lambda y: y * math.nan]
)
def test_what_no_rounding_explains_has_no_finite_excess(spoil):
    assert rejection(lambda a, b: spoil(a @ b), product, MATRICES(), "fp16").excess == math.inf


def test_an_unknown_precision_is_named():
    with pytest.raises(InputError, match="fp4"):
        findings(in_dtype(FP16), product, MATRICES(), "fp4")


@pytest.mark.shared
def test_reported_faults_fail_and_their_fixes_pass(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "failing/kernels")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    faults = pytest.importorskip("field_faults")
    for name, case in faults.CASES.items():
        for kernel in (case.faulty, case.fixed):
            faults.CACHE.clear()
            args, kwargs = case.example()
            kernel(*args, **kwargs)  # a stale cache needs an earlier call
            args, kwargs = case.trigger()
            found = findings(kernel, case.reference, args, probes=None, kwargs=kwargs)
            codes = {code for code, *_ in found} - {"unsupported"}
            assert bool(codes) == (kernel is case.faulty), name
