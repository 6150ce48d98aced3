"""Sound kernels pass, on their examples and on awkward data, and cost little when they do."""

import math

import pytest
import torch
import torch.nn.functional as F
from judging import begun, findings, rejection
from kernels import accelerated
from kernels.accelerated import IMITATIONS

from trueport.check.probes import values


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("each", IMITATIONS, ids=str)
def test_a_kernel_that_rounds_as_an_accelerator_does_passes(each):
    assert not rejection(each.kernel, each.reference, each.example(), each.precision)


AWKWARD = {
    "tiny": lambda x: x * 1e-6,
    "huge": lambda x: x * 1e6,
    "offset": lambda x: x + 1e5,
    "ties": torch.round,
    "zero row": lambda x: x.index_fill(0, torch.tensor(0), 0),
    "constant": lambda x: torch.full_like(x, 0.7),
    "outlier": lambda x: x.put(torch.tensor(3), x.new_tensor(1e4)),
}
VARIED = {
    "online_softmax",
    "layer_norm_by_merged_moments",
    "attention_with_a_scaled_query",
    "fake_int8_by_reciprocal",
    "layer_norm_with_its_own_backward",
    "attention_of_cut_operands",
    "sum_with_a_narrow_total",
}


@pytest.mark.parametrize("change", AWKWARD)
@pytest.mark.parametrize("each", [each for each in IMITATIONS if str(each) in VARIED], ids=str)
def test_awkward_data_proves_no_fault(each, change):
    first, *rest = each.example()
    first = AWKWARD[change](first.detach()).requires_grad_(first.requires_grad)
    found = rejection(each.kernel, each.reference, [first, *rest], each.precision)
    assert not found or found.excess <= 3


def decayed(x, log_keep):
    states = [x[0]]
    for value, each in zip(x[1:], log_keep[1:], strict=True):
        states.append(states[-1] * each.exp() + value)
    return torch.stack(states)


def decayed_by_running_sums(x, log_keep):
    running = log_keep.cumsum(0)
    return (running[:, None] - running).tril().exp().tril() @ x


def test_a_scan_may_lose_small_terms_beside_a_huge_one():
    log_keep = (-torch.rand(24)).put(torch.tensor(2), torch.tensor(-5000.0))
    assert not rejection(decayed_by_running_sums, decayed, [torch.randn(24, 8), log_keep])


def test_the_gradient_of_a_maximum_may_collect_the_errors_of_its_row():
    def shifted(x):
        powers = (x - x.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True)

    x = (-torch.randn(3, 70001).round().abs() - torch.randn(70001).abs()).requires_grad_()
    assert not rejection(shifted, accelerated.softmax, [x])


def test_a_variance_from_two_sums_is_still_a_fault():
    def one_pass(x, weight):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) * (x.square().mean(-1, True) - mean**2 + 1e-5).rsqrt() * weight

    args = [torch.randn(6, 200) + 500, torch.randn(200)]
    assert rejection(one_pass, accelerated.layer_norm, args).excess > 3


def test_only_a_tie_may_round_the_other_way():
    def steps(x):
        return (x / 0.3).round().int()

    assert rejection(lambda x: (x / 0.3 + 0.001).round().int(), steps, [torch.randn(5000)])


def causal_row_by_row(q, k, v):
    rows = [accelerated.attention(q[[at]], k[: at + 1], v[: at + 1]) for at in range(len(q))]
    return torch.cat(rows)


def causal_by_filling(q, k, v):
    hidden = torch.ones(len(q), len(k)).triu(1).bool()
    return (q @ k.T / math.sqrt(q.shape[1])).masked_fill(hidden, -math.inf).softmax(-1) @ v


def causal_by_adding(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, torch.full((len(q), len(k)), -math.inf).triu(1))


@pytest.mark.parametrize("reference", [causal_by_filling, causal_by_adding])
@pytest.mark.parametrize("length", [12, 23, 32])
def test_causal_attention_need_not_spread_what_it_masks(reference, length):
    args = accelerated.normal(*[(length, 8)] * 3)()
    assert not findings(causal_row_by_row, reference, args, probes=("special",))


def test_swallowing_a_nan_that_counts_is_still_warned_of():
    def swallows(q, k, v):
        return causal_row_by_row(q, k, v.nan_to_num())

    args = accelerated.normal(*[(23, 8)] * 3)()
    ((code, *_),) = findings(swallows, causal_by_filling, args, probes=("special",))
    assert code == "special-values"


def test_a_brief_pass_runs_the_reference_once():
    runs = []

    def reference(x):
        runs.append(x)
        return accelerated.softmax(x)

    trial = begun(accelerated.online_softmax, reference, [torch.randn(5, 700)])
    trial.is_brief = True
    values.examine(trial)
    assert (trial.findings, len(runs)) == ([], 1)
